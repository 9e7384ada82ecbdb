#include "cloud/text.hpp"

#include <mailroom/error.hpp>
#include <mailroom/server_access.hpp>

#include <boost/locale/utf.hpp>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>
#include <fstream>
#include <span>

namespace mailroom::cloud {
namespace {

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* room_in(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

template <class Allowed>
bool all_characters(std::string_view bytes, Allowed allowed) {
  namespace utf = boost::locale::utf;
  for (const auto* next = bytes.begin(); next != bytes.end();) {
    const auto character = utf::utf_traits<char>::decode(next, bytes.end());
    if (character == utf::illegal || character == utf::incomplete || !allowed(character))
      return false;
  }
  return true;
}

std::string in_hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes.first(digest_size / 2), ""));
}

} // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3, '\0');
  if (text.size() % 4 != 0 || EVP_DecodeBlock(room_in(bytes), bytes_of(text),
                                              static_cast<int>(text.size())) != std::ssize(bytes))
    return std::nullopt;
  bytes.resize(bytes.size() - (text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  return bytes;
}

bool is_xml_text(std::string_view bytes) {
  return all_characters(bytes, [](auto character) {
    return character >= ' ' ? character != 0xfffe && character != 0xffff
                            : character == '\t' || character == '\n' || character == '\r';
  });
}

std::string digest(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(bytes_of(bytes), bytes.size(), hash.data());
  return in_hex(hash);
}

std::string unique_token() {
  std::array<unsigned char, digest_size / 2> random{};
  if (RAND_bytes(random.data(), static_cast<int>(random.size())) != 1)
    throw unavailable{"OpenSSL has no random numbers; check the system's source of them"};
  return in_hex(random);
}

std::int64_t number_in(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

std::optional<timestamp> time_in(const std::string& text) {
  std::tm parts{};
  const char* const rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr)
    return std::nullopt;
  double fraction = 0;
  if (*rest == '.')
    std::from_chars(rest, text.data() + text.size(), fraction, std::chars_format::fixed);
  return timestamp{std::chrono::seconds{timegm(&parts)}} + duration{std::llround(fraction * 1000)};
}

std::string variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? trimmed(value) : "";
}

std::string read_file(const std::string& path, std::string_view named_by) {
  constexpr std::streamsize most = 1 << 20;
  std::ifstream file{path, std::ios::binary};
  std::string text(most, '\0');
  if (!file || file.read(text.data(), most).bad())
    // The path is not shown: the secret itself may have been put in its place.
    throw needs_repair{
        fmt::format("cannot read the file that {} names: {}", named_by, std::strerror(errno))};
  text.resize(static_cast<std::size_t>(file.gcount()));
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  return trimmed(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return std::string{text.substr(0, text.find_last_not_of(blanks) + 1)};
}

bool is_local(std::string_view address) {
  try {
    const auto hosts = parse_url(address).hosts;
    return hosts.size() == 1 && transports::is_loopback(hosts.front().host);
  } catch (const usage_error&) {
    return false;
  }
}

} // namespace mailroom::cloud
