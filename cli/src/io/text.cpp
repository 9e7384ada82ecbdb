#include "io/text.hpp"

#include <boost/beast/core/detail/base64.hpp>
#include <boost/nowide/utf/utf.hpp>

#include <algorithm>
#include <iterator>

namespace mailroom::cli {
namespace {

namespace base64 = boost::beast::detail::base64;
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
  const auto ascii = std::ranges::find_if(bytes, [](unsigned char byte) { return byte >= 0x80; });
  std::string text{bytes.begin(), ascii};
  bytes.remove_prefix(text.size());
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

std::string base64_of(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (text.find_first_not_of('=', read) != std::string_view::npos)
    return std::nullopt;
  bytes.resize(written);
  return bytes;
}

} // namespace mailroom::cli
