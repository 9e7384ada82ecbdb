#include "mailroom/detail/json_write.hpp"

#include "codec/json_depth.hpp"
#include "mailroom/error.hpp"

#include <boost/nowide/utf/utf.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace mailroom::detail {

namespace {

constexpr unsigned char first_non_ascii = 0x80;
constexpr double largest_exact_integer = 0x1p53;

constexpr auto plain_ascii = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = ' '; byte != first_non_ascii; ++byte)
    table[byte] = byte != '"' && byte != '\\';
  return table;
}();

template <class Number>
void put_number(json_buffer& out, Number value) {
  std::array<char, 32> digits;
  auto* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  out.put({digits.data(), end});
}

template <class Real>
void put_real(json_buffer& out, Real value, const json_path& at) {
  if (!std::isfinite(value))
    throw usage_error{fmt::format("{} is {}, which JSON cannot hold; send a finite number, or "
                                  "make it a std::optional and leave it empty",
                                  at.subject(), std::isnan(value) ? "NaN" : "infinite")};
  if (value == 0 && std::signbit(value))
    out.put("-0.0"); // Many readers take -0 for an integer and drop the sign.
  else if (std::abs(value) <= largest_exact_integer && std::trunc(value) == value)
    put_number(out, static_cast<std::int64_t>(value)); // Unlike 1e+05, 100000 reads into an int.
  else
    put_number(out, value);
}

void put_escape(json_buffer& out, char byte) {
  constexpr std::string_view abbreviated = "\"\\\b\f\n\r\t";
  constexpr std::string_view abbreviations = "\"\\bfnrt";
  constexpr std::string_view hex = "0123456789abcdef";
  out.put('\\');
  if (const auto index = abbreviated.find(byte); index != std::string_view::npos) {
    out.put(abbreviations[index]);
  } else {
    out.put("u00");
    out.put(hex[byte / 16]);
    out.put(hex[byte % 16]);
  }
}

/// Finds the first byte that JSON escapes, and checks the UTF-8 on the way there.
const char* find_escape(const char* next, const char* end, const json_path& at) {
  namespace utf = boost::nowide::utf;
  while (true) {
    next = std::find_if(next, end, [](unsigned char byte) { return !plain_ascii[byte]; });
    if (next == end || static_cast<unsigned char>(*next) < first_non_ascii)
      return next;
    const auto decoded = utf::utf_traits<char>::decode(next, end);
    if (decoded == utf::illegal || decoded == utf::incomplete)
      throw usage_error{at.subject() +
                        " is not valid UTF-8; convert text to UTF-8, and binary data to base64"};
  }
}

} // namespace

void json_writer::integer(std::int64_t value) {
  put_number(out_, value);
}

void json_writer::integer(std::uint64_t value) {
  put_number(out_, value);
}

void json_writer::real(float value, const json_path& at) {
  put_real(out_, value, at);
}

void json_writer::real(double value, const json_path& at) {
  put_real(out_, value, at);
}

void json_writer::text(std::string_view value, const json_path& at) {
  const char* next = value.data();
  const char* const end = next + value.size();
  out_.put('"');
  while (next != end) {
    const char* const escape = find_escape(next, end, at);
    out_.put({next, escape});
    next = escape;
    if (next != end)
      put_escape(out_, *next++);
  }
  out_.put('"');
}

void json_writer::refuse_unnamed_enumerator(const json_path& at) {
  throw usage_error{at.subject() + " holds a value that its enum does not name; set it to an "
                                   "enumerator that BOOST_DESCRIBE_ENUM lists"};
}

void json_writer::refuse_depth() const {
  throw usage_error{too_deep_message(max_depth_)};
}

} // namespace mailroom::detail
