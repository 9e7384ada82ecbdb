#include "client/request.hpp"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

namespace mailroom::redis {

script::script(std::string text) : source{std::move(text)} {
  std::array<unsigned char, SHA_DIGEST_LENGTH> hash{};
  SHA1(reinterpret_cast<const unsigned char*>(source.data()), source.size(), hash.data());
  digest = fmt::format("{:02x}", fmt::join(hash, ""));
}

request& request::command(words start) {
  starts_.push_back(words_.size());
  return add(start);
}

request& request::call(const script& called) {
  script_ = &called;
  return command({"EVALSHA", called.digest});
}

request& request::add(std::string_view word) {
  words_.push_back(word);
  return *this;
}

request& request::add(words more) {
  words_.insert(words_.end(), more);
  return *this;
}

std::span<const std::string_view> request::operator[](std::size_t index) const {
  const auto end = index + 1 < starts_.size() ? starts_[index + 1] : words_.size();
  return std::span{words_}.subspan(starts_[index], end - starts_[index]);
}

} // namespace mailroom::redis
