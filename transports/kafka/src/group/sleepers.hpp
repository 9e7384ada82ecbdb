#pragma once

#include "group/progress.hpp"

#include <map>

namespace mailroom::kafka {

/// What a message costs to keep in memory.
inline std::size_t weight_of(const message& body) {
  return body.packed().size() + 192;
}

/// A copy that keeps no neighbours alive.
inline message detached(const message& body) {
  return message_builder{body.destination()}.copy(body);
}

/// The records of a retry partition whose turn has not come. Those due soonest are in memory. Of
/// the others it remembers one turn for each stretch of the log, to read that again in time.
class sleepers {
public:
  struct stretch {
    std::int64_t first = 0;
    std::int64_t end = 0;
  };

  explicit sleepers(std::size_t most_bytes) : most_bytes_{most_bytes} {}

  /// In order of offset.
  void add(turn when, transports::leased_message content);
  /// Of a stretch that is being read again.
  void restore(turn when, transports::leased_message content);

  /// The next in turn, if it is due and in memory.
  std::optional<std::pair<turn, transports::leased_message>> wake(timestamp now);
  /// The stretch to read again because the next in turn is in it, and due. Until each of its
  /// sleepers has been restored, none may be woken.
  std::optional<stretch> take_stretch_due(timestamp now);
  void end_stretch(const stretch& read);

  std::optional<timestamp> next_due() const;
  std::optional<std::int64_t> first_offset() const;
  std::int64_t count() const { return blocks_.empty() ? 0 : count_; }

private:
  struct block {
    std::int64_t end = 0;
    std::size_t bytes = 0;
    std::size_t in_memory = 0;
    std::optional<turn> first_dropped{};
  };
  using block_map = std::map<std::int64_t, block>;

  block_map::iterator block_of(std::int64_t offset);
  void drop_if_empty(block_map::iterator place);
  bool is_next_dropped() const;

  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  std::int64_t count_ = 0;
  std::map<turn, transports::leased_message> kept_;
  block_map blocks_;
  std::map<turn, std::int64_t> dropped_; // Each block's first, with the block's start.
};

} // namespace mailroom::kafka
