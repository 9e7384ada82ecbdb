#include "mailroom/detail/json_reader.hpp"

#include "codec/json_tape.hpp"
#include "mailroom/error.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>

namespace mailroom::detail {

namespace {

template <class Number>
bool parse_all(std::string_view text, Number& value) {
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc{} && result.ptr == end;
}

/// A JSON number as `digits` times ten to the `exponent`, with no zero at either end of the
/// digits. A double would lose the last digit of 9007199254740993.0.
struct decimal {
  explicit decimal(std::string_view number) {
    negative = number.starts_with('-');
    const auto mantissa = number.substr(0, number.find_first_of("eE"));
    if (mantissa.size() != number.size()) {
      auto power = number.substr(mantissa.size() + 1);
      power.remove_prefix(power.starts_with('+') ? 1 : 0);
      std::int32_t written = 0;
      if (!parse_all(power, written))
        written = std::numeric_limits<std::int32_t>::max() * (power.starts_with('-') ? -1 : 1);
      exponent = written;
    }
    digits = mantissa.substr(negative ? 1 : 0);
    if (const auto point = digits.find('.'); point != std::string::npos) {
      digits.erase(point, 1);
      exponent -= static_cast<std::int64_t>(digits.size() - point);
    }
    digits.erase(0, digits.find_first_not_of('0'));
    for (; digits.ends_with('0'); digits.pop_back())
      ++exponent;
  }

  std::int64_t digits_before_point() const { return std::ssize(digits) + exponent; }

  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;
};

/// Reads the other spellings of an integer, such as 2.0, 1e2 and -0. False if it does not fit.
template <class Integer>
bool parse_whole_decimal(std::string_view text, Integer& value, const json_path& at) {
  const decimal number{text};
  if (number.digits.empty()) {
    value = 0;
    return true;
  }
  if (number.exponent < 0)
    throw error{at.subject() + " must be an integer, not a fraction"};
  if (number.digits_before_point() > std::numeric_limits<Integer>::digits10 + 1)
    return false;
  const std::string zeros(static_cast<std::size_t>(number.exponent), '0');
  return parse_all((number.negative ? "-" : "") + number.digits + zeros, value);
}

template <class Integer>
Integer to_integer(std::string_view text, Integer min, Integer max, const json_path& at) {
  Integer value = 0;
  const bool fits = parse_all(text, value) || parse_whole_decimal(text, value, at);
  if (!fits || value < min || value > max)
    throw error{fmt::format("{} must be an integer from {} to {}", at.subject(), min, max)};
  return value;
}

template <class Real>
Real to_real(std::string_view text, const json_path& at) {
  if (Real value = 0; parse_all(text, value))
    return value;
  // from_chars also refuses a number too close to zero, which is rounding like any other.
  const decimal number{text};
  if (number.digits_before_point() <= 0)
    return number.negative ? -Real{0} : Real{0};
  throw error{fmt::format("{} must be a number from {} to {}", at.subject(),
                          std::numeric_limits<Real>::lowest(), std::numeric_limits<Real>::max())};
}

std::string_view name_of(json_token kind) {
  switch (kind) {
  case json_token::yes:
  case json_token::no:
    return "a boolean";
  case json_token::array:
    return "an array";
  case json_token::object:
    return "an object";
  case json_token::number:
    return "a number";
  case json_token::string:
    return "a string";
  default:
    return "null";
  }
}

std::size_t index_in(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
}

} // namespace

json_reader::json_reader(std::string_view payload, std::size_t max_depth)
    : tape_{record_tape(payload, max_depth)}, next_{tape_.data()} {}

void json_reader::open_array(const json_path& at) {
  if (!accept(json_token::array))
    refuse_type("an array", at);
}

void json_reader::open_object(const json_path& at) {
  if (!accept(json_token::object))
    refuse_type("an object", at);
}

bool json_reader::boolean(const json_path& at) {
  const bool value = accept(json_token::yes);
  if (!value && !accept(json_token::no))
    refuse_type("true or false", at);
  return value;
}

std::int64_t json_reader::integer(std::int64_t min, std::int64_t max, const json_path& at) {
  return to_integer(number("an integer", at), min, max, at);
}

std::uint64_t json_reader::integer(std::uint64_t min, std::uint64_t max, const json_path& at) {
  return to_integer(number("an integer", at), min, max, at);
}

void json_reader::real(float& value, const json_path& at) {
  value = to_real<float>(number("a number", at), at);
}

void json_reader::real(double& value, const json_path& at) {
  value = to_real<double>(number("a number", at), at);
}

std::string_view json_reader::text(const json_path& at) {
  if (peek() != json_token::string)
    refuse_type("a string", at);
  return take_text();
}

std::size_t json_reader::choice(std::span<const std::string_view> names, const json_path& at) {
  const auto index = peek() == json_token::string ? index_in(names, take_text()) : names.size();
  if (index == names.size())
    throw error{fmt::format("{} must be one of {}", at.subject(), names)};
  return index;
}

std::size_t json_reader::next_member(std::span<const std::string_view> names, std::size_t likely) {
  while (!accept(json_token::end)) {
    const auto key = take_text();
    if (likely < names.size() && names[likely] == key)
      return likely;
    if (const auto index = index_in(names, key); index != names.size())
      return index;
    skip_value();
  }
  return names.size();
}

void json_reader::refuse_missing(const json_path& at) {
  throw error{at.subject() + " is missing; send it, or make the member a std::optional"};
}

void json_reader::refuse_length(std::size_t expected, const json_path& at) {
  throw error{fmt::format("{} must be an array of length {}", at.subject(), expected)};
}

std::string_view json_reader::take_text() {
  tape_text_size size = 0;
  std::memcpy(&size, next_ + sizeof(json_token), sizeof size);
  const char* const start = next_ + sizeof(json_token) + sizeof size;
  next_ = start + size;
  return {start, size};
}

std::string_view json_reader::number(std::string_view expected, const json_path& at) {
  if (peek() != json_token::number)
    refuse_type(expected, at);
  return take_text();
}

void json_reader::skip_value() {
  std::size_t depth = 0;
  do {
    if (accept(json_token::array) || accept(json_token::object))
      ++depth;
    else if (accept(json_token::end))
      --depth;
    else if (peek() >= json_token::number)
      take_text();
    else
      ++next_;
  } while (depth != 0);
}

void json_reader::refuse_type(std::string_view expected, const json_path& at) const {
  throw error{fmt::format("{} must be {}, not {}", at.subject(), expected, name_of(peek()))};
}

} // namespace mailroom::detail
