#pragma once

#include <mailroom/schema.hpp>
#include <mailroom/url.hpp>

#include <cstdint>
#include <variant>

namespace mailroom::detail {

struct typed_value {
  std::string text; // As written, but with a choice's own spelling and a duration's unit.
  std::variant<std::monostate, std::int64_t, double, bool, duration, url> value{};
};

/// Reads `written` as the type of `spec` and checks its bounds. Throws usage_error.
typed_value convert(const setting& spec, std::string_view written,
                    duration bare_unit = duration{1});

/// What `spec` takes, in words: "duration, at least 100ms".
std::string accepted_values(const setting& spec);

bool parse_flag(std::string_view text);

} // namespace mailroom::detail
