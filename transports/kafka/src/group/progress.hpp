#pragma once

#include <mailroom/transport.hpp>

#include <compare>

namespace mailroom::kafka {

/// The order in which the records of a retry partition fall due.
struct turn {
  timestamp due{};
  std::int64_t offset = 0;

  friend auto operator<=>(const turn&, const turn&) = default;
};

/// What a group knows of a partition beyond its committed offset. It is that commit's metadata.
///
/// A record before `known_to` is finished, unless a run lists it, its turn is after `woken_to`, or
/// `by_key` is set and an earlier record of its key is unfinished.
struct progress {
  /// Unfinished records at consecutive offsets, which have all else in common.
  struct run {
    std::int64_t first = 0;
    std::int64_t end = 0;
    bool held = false;
    transports::history past{};
    timestamp due{};
  };

  /// What `status` shows. The first three are about the records before `counted_to`.
  struct figures {
    std::int64_t ready = 0;
    std::int64_t held = 0;
    std::int64_t waiting = 0;
    std::int64_t expired = 0;
    std::int64_t lost = 0;
  };

  /// Knows nothing beyond an offset.
  explicit progress(std::int64_t committed)
      : offset{committed}, known_to{committed}, counted_to{committed} {}

  /// Metadata that is someone else's, or was written for another offset, says nothing.
  static progress read(std::int64_t committed, std::string_view metadata);
  /// Leaves out the runs that do not fit, and with them what is finished beyond.
  std::string write(std::size_t most_bytes) const;

  std::int64_t offset;
  std::int64_t known_to;
  std::int64_t counted_to;
  std::int64_t suspect_to = 0; // Those before it may have been running when a member died.
  turn woken_to{};
  bool owned = false; // A member that ends in good order clears it.
  bool by_key = false;
  figures counts{};
  std::vector<run> runs{};
};

} // namespace mailroom::kafka
