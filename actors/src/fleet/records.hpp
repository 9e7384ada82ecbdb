#pragma once

// What apps write for each other: JSON objects with a `version`. A reader passes over members that
// it does not know, gives nothing for what is damaged, and throws needs_repair for a later version.

#include "fleet/noticeboard.hpp"

#include <mailroom/fleet.hpp>

namespace mailroom::detail {

struct bulletin {
  instance_report report;
  bool is_last = false; // The app has stopped.
};

std::string record_of(const notices& board);
std::optional<notices> notices_in(std::string_view record);

std::string record_of(const bulletin& sent);
std::optional<bulletin> bulletin_in(std::string_view record);

} // namespace mailroom::detail
