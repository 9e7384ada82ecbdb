#include "text.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

namespace mailroom::detail {
namespace {

constexpr char case_bit = 'a' - 'A';

std::string_view take(std::string_view& text, std::size_t count) {
  const auto taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

} // namespace

std::string lower(std::string_view text) {
  std::string result{text};
  for (auto& c : result)
    if (is_letter(c))
      c |= case_bit;
  return result;
}

std::string upper(std::string_view text) {
  std::string result{text};
  for (auto& c : result)
    if (is_lower(c))
      c ^= case_bit;
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\f\r\n";
  take_while(text, blanks);
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  const std::string_view stop{&separator, 1};
  do {
    if (const auto part = trim(take_until(text, stop)); !part.empty())
      parts.emplace_back(part);
  } while (skip(text, stop));
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const auto& part : parts)
    result.append(&part == parts.data() ? "" : separator).append(part);
  return result;
}

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_until(std::string_view& text, std::string_view stops) {
  return take(text, text.find_first_of(stops));
}

std::string_view take_while(std::string_view& text, std::string_view allowed) {
  return take(text, text.find_first_not_of(allowed));
}

std::optional<std::int64_t> to_count(std::string_view text) {
  if (text.empty() || !std::ranges::all_of(text, is_digit))
    return std::nullopt;
  // from_chars leaves its output alone when the number is too large.
  auto count = std::numeric_limits<std::int64_t>::max();
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count;
}

} // namespace mailroom::detail
