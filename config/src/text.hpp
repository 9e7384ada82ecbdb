#pragma once

#include <mailroom/error.hpp>

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Small helpers for ASCII syntax. None depends on the locale.
namespace mailroom::detail {

inline constexpr std::string_view digits = "0123456789";
inline constexpr auto npos = std::string_view::npos;

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

constexpr bool is_lower(char c) {
  return c >= 'a' && c <= 'z';
}

constexpr bool is_letter(char c) {
  return is_lower(c) || (c >= 'A' && c <= 'Z');
}

constexpr bool is_control(char c) {
  return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}

std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string_view trim(std::string_view text);

/// The trimmed parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Removes `prefix` from `text`, if it is there.
bool skip(std::string_view& text, std::string_view prefix);

/// Removes and returns what comes before the first of `stops`, or else all of `text`.
std::string_view take_until(std::string_view& text, std::string_view stops);

/// Removes and returns the leading run of `allowed`.
std::string_view take_while(std::string_view& text, std::string_view allowed);

/// Digits as a number, which stops growing at the largest that the type holds.
std::optional<std::int64_t> to_count(std::string_view text);

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw usage_error{fmt::format(format, std::forward<Args>(args)...)};
}

} // namespace mailroom::detail
