#pragma once

#include <mailroom/clock.hpp>

#include <cctz/time_zone.h>

#include <string_view>

namespace mailroom::detail {

/// An empty name is UTC. Throws usage_error.
cctz::time_zone load_zone(std::string_view name);

inline cctz::time_point<cctz::seconds> in_seconds(timestamp time) {
  return std::chrono::floor<cctz::seconds>(time);
}

} // namespace mailroom::detail
