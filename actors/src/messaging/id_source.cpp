#include <mailroom/detail/send_call.hpp>

#include <sys/random.h>

#include <cerrno>
#include <system_error>

namespace mailroom::detail {
namespace {

constexpr std::string_view digits = "0123456789abcdef";

} // namespace

std::string_view id_source::next() {
  if (text_.front() != '\0') {
    // The last group starts below half its range, so the carry never leaves it.
    auto digit = text_.rbegin();
    for (; *digit == 'f'; ++digit)
      *digit = '0';
    *digit = *digit == '9' ? 'a' : static_cast<char>(*digit + 1);
    return {text_.data(), text_.size()};
  }

  std::array<unsigned char, 16> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot make a message id"};
  const auto milliseconds = wall_now().time_since_epoch().count();
  for (std::size_t index = 0; index < 6; ++index)
    bytes[index] = static_cast<unsigned char>(milliseconds >> (40 - 8 * index));
  bytes[6] = 0x70 | (bytes[6] & 0x0f);
  bytes[8] = 0x80 | (bytes[8] & 0x3f);
  bytes[10] &= 0x7f;

  auto* out = text_.data();
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10)
      *out++ = '-';
    *out++ = digits[bytes[index] >> 4];
    *out++ = digits[bytes[index] & 0x0f];
  }
  return {text_.data(), text_.size()};
}

} // namespace mailroom::detail
