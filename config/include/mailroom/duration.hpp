#pragma once

#include <chrono>
#include <concepts>
#include <string>
#include <string_view>

namespace mailroom {

using duration = std::chrono::milliseconds;

/// No limit: on a number of attempts, or on a time.
inline constexpr struct unlimited_t {
  // Exactly int, or a duration would be built from this count instead.
  template <std::same_as<int> Count>
  constexpr operator Count() const {
    return 0x7fff'ffff;
  }
  // A century, so that adding it to a clock's reading cannot overflow.
  constexpr operator duration() const { return std::chrono::hours{24 * 36'500}; }
} unlimited;

/// Reads `10s` (ns, us, ms, s, m, h, d), `1h30m`, ISO `PT0.5S`, or a bare number of `bare_unit`.
/// Parts of a millisecond round up. Throws usage_error.
duration parse_duration(std::string_view text, duration bare_unit = duration{1});

/// The shortest exact spelling that parse_duration reads back, such as `90s` or `250ms`.
std::string format_duration(duration value);

} // namespace mailroom
