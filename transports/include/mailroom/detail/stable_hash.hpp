#pragma once

#include <cstdint>
#include <string_view>

namespace mailroom::detail {

/// FNV-1a. Unlike std::hash, it is the same in every process and release, so it can be stored.
constexpr std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf2'9ce4'8422'2325;
  for (const auto byte : bytes)
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100'0000'01b3;
  return hash;
}

} // namespace mailroom::detail
