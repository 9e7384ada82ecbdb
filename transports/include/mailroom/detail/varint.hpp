#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// Seven bits a byte, lowest first.
inline void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

inline std::optional<std::uint64_t> take_varint(std::string_view& in) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(in.front());
    in.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80)
      return value;
  }
  return std::nullopt;
}

inline void put_sized(std::string& out, std::string_view bytes) {
  put_varint(out, bytes.size());
  out.append(bytes);
}

inline std::optional<std::string_view> take_sized(std::string_view& in) {
  const auto size = take_varint(in);
  if (!size || *size > in.size())
    return std::nullopt;
  const auto bytes = in.substr(0, *size);
  in.remove_prefix(*size);
  return bytes;
}

} // namespace mailroom::detail
