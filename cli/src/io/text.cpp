#include "io/text.hpp"

#include <boost/nowide/utf/utf.hpp>

#include <iterator>

namespace mailroom::cli {
namespace {

namespace utf = boost::nowide::utf;
using utf8 = utf::utf_traits<char>;

constexpr utf::code_point replacement = 0xfffd;

utf::code_point take_character(std::string_view& bytes) {
  const char* next = bytes.data();
  const auto character = utf8::decode(next, next + bytes.size());
  const bool valid = character != utf::illegal && character != utf::incomplete;
  // After a bad byte the decoder has also passed the next, which may be a good one.
  bytes.remove_prefix(valid ? static_cast<std::size_t>(next - bytes.data()) : 1);
  return valid ? character : replacement;
}

bool is_control(utf::code_point character) {
  const auto within = [&](utf::code_point first, utf::code_point last) {
    return character >= first && character <= last;
  };
  // The last two ranges break lines and reverse the direction of text.
  return character < 0x20 || within(0x7f, 0x9f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
}

} // namespace

std::string as_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty())
    utf8::encode(take_character(bytes), std::back_inserter(text));
  return text;
}

std::string printable(std::string_view bytes, std::size_t most) {
  std::string text;
  for (std::size_t count = 0; !bytes.empty(); ++count) {
    if (count == most)
      return text + "...";
    const auto character = take_character(bytes);
    utf8::encode(is_control(character) ? ' ' : character, std::back_inserter(text));
  }
  return text;
}

} // namespace mailroom::cli
