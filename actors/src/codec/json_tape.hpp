#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace mailroom::detail {

using tape_text_size = std::uint32_t;

/// Parses a whole document into its tokens, or throws `error`. Each is a `json_token` byte; a
/// number, string or key goes on with a `tape_text_size` and that much text. Strings are
/// unescaped and numbers are as written. The tape is at most about three times the payload.
std::string record_tape(std::string_view payload, std::size_t max_depth);

} // namespace mailroom::detail
