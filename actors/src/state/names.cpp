#include "state/names.hpp"

#include <mailroom/error.hpp>

#include <boost/uuid/name_generator_sha1.hpp>
#include <fmt/format.h>

#include <unistd.h>

#include <vector>

namespace mailroom::detail {

std::string escaped(std::string_view name) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyz0123456789._-:ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string part;
  for (const char byte : name) {
    if (plain.find(byte) != std::string_view::npos)
      part += byte;
    else
      part += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return part;
}

std::string checked_name(std::string_view kind, std::string_view name) {
  constexpr std::size_t longest = 200;
  if (name.empty() || name.size() > longest)
    throw usage_error{fmt::format("the name of a {} must have from 1 to {} bytes, not {}", kind,
                                  longest, name.size())};
  return escaped(name);
}

std::string digest_of(std::string_view bytes) {
  const auto digest =
      boost::uuids::name_generator_sha1{boost::uuids::uuid{}}(bytes.data(), bytes.size());
  return fmt::format("#{:02x}", fmt::join(digest, ""));
}

std::string short_key(std::string_view key) {
  constexpr std::size_t longest = 128;
  return key.size() > longest ? digest_of(key) : std::string{key};
}

std::string random_token(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (::getentropy(random.data(), bytes) != 0)
    throw error{"the system gives no random bytes; allow this process to call getrandom"};
  return fmt::format("{:02x}", fmt::join(random, ""));
}

} // namespace mailroom::detail
