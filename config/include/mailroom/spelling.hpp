#pragma once

// How names are compared and respelled, for programs that read names of their own.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

/// One spelling for `a-b`, `aB` and `a_b`, and for `a[0]` and `a.0`. A name such as `PORT` stays
/// as it is, so that `port=${PORT:80}` is no cycle.
std::string relaxed(std::string_view name);

/// The environment variable for a setting: upper case, with `_` for each separator.
std::string as_variable(std::string_view name);

/// The fewest letters to add, drop or replace.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// The name that `typed` is most likely a slip for, if it is close to any.
std::optional<std::string> nearest(std::string_view typed, const std::vector<std::string>& names);

} // namespace mailroom
