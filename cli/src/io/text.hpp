#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom::cli {

/// `bytes`, with U+FFFD in place of each sequence that is not UTF-8.
std::string as_utf8(std::string_view bytes);

/// One line that cannot drive a terminal. Past `most` characters it is cut, and ends in "...".
std::string printable(std::string_view bytes,
                      std::size_t most = std::numeric_limits<std::size_t>::max());

std::string base64_of(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

inline bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U;
}

} // namespace mailroom::cli
