#pragma once

#include "client/admin.hpp"
#include "client/feed.hpp"

namespace mailroom::kafka {

/// Positions order the records of a topic: by partition, then by offset.
inline constexpr int offset_bits = 48;

inline std::int64_t position_of(int partition, std::int64_t offset) {
  return (std::int64_t{partition} << offset_bits) + offset;
}

/// Ranges of positions, each without its end.
class position_set {
public:
  void add(std::int64_t first, std::int64_t end);
  /// The first position from this one on that is not in the set.
  std::int64_t skip(std::int64_t position) const;
  bool contains(std::int64_t position) const { return skip(position) != position; }
  std::int64_t count(std::int64_t first, std::int64_t end) const;

private:
  std::map<std::int64_t, std::int64_t> ends_;
};

/// The dead letters that were taken from the middle of a log, which a second topic lists.
class removals {
public:
  explicit removals(const std::string& topic);

  /// Reads what has been added to the list.
  const position_set& refresh(client& by, instant deadline);
  const std::string& topic() const { return topic_; }
  /// Drops the oldest entries of the list, as far as they are about records that are gone.
  void trim(client& by, const offsets& starts);

private:
  std::string topic_;
  std::int64_t read_to_ = 0;
  position_set all_;
  std::map<std::int64_t, std::int64_t> last_position_; // By the offset of the entry.
};

class producer;

/// A topic as something to page through and take from. One thread uses it.
class shelf {
public:
  shelf(producer& through, const std::string& destination);

  const std::string& destination() const { return destination_; }
  /// It shows what was there at the last browse from 0.
  transports::page browse(std::int64_t from, instant deadline);
  void remove(std::span<const std::int64_t> positions, instant deadline);

private:
  void look(instant deadline);

  producer& producer_;
  client& client_;
  std::string destination_;
  std::string topic_;
  removals removals_;
  position_set removed_;
  offsets starts_;
  offsets ends_;
  std::optional<feed> feed_;
  std::int64_t feed_at_ = -1;
};

} // namespace mailroom::kafka
