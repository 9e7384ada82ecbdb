#pragma once

#include <mailroom/fleet.hpp>
#include <mailroom/status.hpp>

#include <exception>
#include <string>
#include <vector>

namespace mailroom {

/// What `mailroom status` shows.
struct status_report {
  std::vector<destination_status> destinations{};
  std::vector<paused_group> paused{};
  unsent_status unsent{};
  /// The `unavailable` of a broker that could not be asked. Only `unsent` is then known.
  std::exception_ptr outage{};

  bool is_paused(std::string_view destination, std::string_view group) const;
};

/// Waits for the broker, and throws what it throws, but for an outage.
status_report read_status(app& inspected);
/// The one line of `mailroom status --json` and of `/api/status`, with its line end.
std::string status_json(const status_report& report);

} // namespace mailroom
