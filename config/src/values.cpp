#include "values.hpp"

#include "secrets.hpp"
#include "text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace mailroom::detail {
namespace {

std::int64_t parse_integer(std::string_view text) {
  auto magnitude = text;
  const bool negative = !skip(magnitude, "+") && skip(magnitude, "-");
  const auto count = to_count(magnitude);
  if (!count)
    refuse("{} is not a whole number; write digits only", quote(text));
  return negative ? -*count : *count;
}

// As in Spring, KB is 1024 bytes just as KiB is.
std::int64_t parse_size(std::string_view text) {
  auto rest = text;
  const auto count = to_count(take_while(rest, digits));
  const auto lowered = lower(trim(rest));
  std::string_view unit = lowered;
  const auto power = unit.empty() ? npos : std::string_view{"kmgt"}.find(unit.front());
  const auto shift = power == npos ? 0 : 10 * (power + 1);
  if (shift > 0)
    unit.remove_prefix(unit.substr(1) == "ib" ? 2 : 1);
  if (!count || !(unit.empty() || unit == "b"))
    refuse("{} is not a size; write a whole number like 4096, 64KiB or 16MiB", quote(text));
  if (*count >= std::int64_t{1} << (60 - shift))
    refuse("{} is too large; a size is less than 1048576TiB", quote(text));
  return *count << shift;
}

double parse_number(std::string_view text) {
  double number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc{} || end != text.data() + text.size() || !std::isfinite(number))
    refuse("{} is not a number; write one like 2 or 1.5", quote(text));
  return number;
}

std::string parse_choice(const setting& spec, std::string_view text) {
  const auto found = std::ranges::find(spec.choices, lower(text), lower);
  if (found == spec.choices.end())
    refuse("{} is not a choice; write one of {}", quote(text), join(spec.choices, ", "));
  return *found;
}

template <class Value, class Parser>
Value bounded(const setting& spec, std::string_view text, Value value, Parser parse) {
  const auto least = spec.at_least.empty() ? "0" : spec.at_least;
  auto most = spec.at_most;
  if (most.empty() && spec.type == setting_type::integer)
    most = std::to_string(std::numeric_limits<int>::max());
  if (value < parse(least))
    refuse("{} is too small; write at least {}", quote(text), least);
  if (!most.empty() && value > parse(most))
    refuse("{} is too large; write at most {}", quote(text), most);
  return value;
}

typed_value convert_duration(const setting& spec, const std::string& text, duration bare_unit) {
  const auto length = bounded(spec, text, parse_duration(text, bare_unit),
                              [](std::string_view bound) { return parse_duration(bound); });
  return {to_count(text) ? format_duration(length) : text, length};
}

} // namespace

bool parse_flag(std::string_view text) {
  constexpr std::array words{"true", "yes", "on", "1", "false", "no", "off", "0"};
  const auto* found = std::find(words.begin(), words.end(), lower(trim(text)));
  if (found == words.end())
    refuse("{} is not a flag; write true or false", quote(text));
  return found < words.begin() + words.size() / 2;
}

typed_value convert(const setting& spec, std::string_view written, duration bare_unit) {
  if (spec.type == setting_type::text && spec.secret)
    return {std::string{written}};
  const std::string text{trim(written)};
  // An empty URL, say from an unset shell variable, must not quietly select the default store.
  if (text.empty() &&
      (spec.type != setting_type::text || !spec.default_value.empty() || spec.derive))
    refuse("the value is empty; give one, or leave the setting out");
  if (text.find(" # ") != npos)
    refuse("the value seems to end in a comment; put comments on a line of their own");
  if (spec.allows_unlimited && lower(text) == "unlimited") {
    if (spec.type == setting_type::duration)
      return {"unlimited", static_cast<duration>(unlimited)};
    return {"unlimited", std::int64_t{static_cast<int>(unlimited)}};
  }
  switch (spec.type) {
  case setting_type::integer:
    return {text, bounded(spec, text, parse_integer(text), parse_integer)};
  case setting_type::size:
    return {text, bounded(spec, text, parse_size(text), parse_size)};
  case setting_type::number:
    return {text, bounded(spec, text, parse_number(text), parse_number)};
  case setting_type::flag:
    return {text, parse_flag(text)};
  case setting_type::duration:
    return convert_duration(spec, text, bare_unit);
  case setting_type::url:
    return {text, parse_url(text)};
  case setting_type::choice:
    return {parse_choice(spec, text)};
  case setting_type::text:
    break;
  }
  return {text};
}

std::string accepted_values(const setting& spec) {
  constexpr std::array type_names{"text", "integer", "size", "number", "flag", "duration", "URL"};
  if (spec.type == setting_type::choice)
    return join(spec.choices, ", ");
  std::string words = type_names.at(static_cast<std::size_t>(spec.type));
  if (!spec.at_least.empty() && !spec.at_most.empty())
    words += fmt::format(", {} to {}", spec.at_least, spec.at_most);
  else if (!spec.at_least.empty())
    words += ", at least " + spec.at_least;
  else if (!spec.at_most.empty())
    words += ", at most " + spec.at_most;
  return spec.allows_unlimited ? words + ", or `unlimited`" : words;
}

} // namespace mailroom::detail
