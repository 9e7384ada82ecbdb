#pragma once

#include <mailroom/duration.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mailroom {

// An empty optional is a figure that the broker cannot tell.

struct group_status {
  std::string name;
  std::optional<std::int64_t> ready{}; // Those behind an `ordered` key too.
  std::optional<std::int64_t> in_flight{};
  std::optional<std::int64_t> waiting{}; // For a retry or a delay.
  std::optional<duration> oldest{};      // The age of the first that is ready or in flight, or 0.
  std::optional<std::int64_t> expired{}; // Since the group was declared.
  std::optional<std::int64_t> lost{};    // Dropped unread by the broker's own retention.
};

struct destination_status {
  std::string name;
  std::optional<std::int64_t> kept{}; // Finished or not: where a new group would start.
  std::optional<std::int64_t> dead{};
  std::vector<group_status> groups{}; // In order of name.
};

/// Of an outbox or a spool: what has yet to reach the broker.
struct outbox_status {
  std::int64_t depth = 0;
  duration oldest{};
};

/// Empty for what the app does not use, and for an outbox whose database is down.
struct unsent_status {
  std::optional<outbox_status> outbox;
  std::optional<outbox_status> spool;
};

} // namespace mailroom
