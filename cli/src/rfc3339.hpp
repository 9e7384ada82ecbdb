#pragma once

#include <mailroom/clock.hpp>

#include <optional>
#include <string>

namespace mailroom::cli {

/// Reads a time such as `2030-01-31T09:00:00.5+01:00`. Parts of a millisecond are dropped.
std::optional<timestamp> parse_rfc3339(std::string text);

} // namespace mailroom::cli
