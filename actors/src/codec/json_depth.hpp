#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>

namespace mailroom::detail {

inline std::string too_deep_message(std::size_t max_depth) {
  return fmt::format("the JSON payload nests deeper than {} levels; flatten it or raise "
                     "mailroom.limits.json-depth",
                     max_depth);
}

} // namespace mailroom::detail
