#pragma once

// The JSON that the commands print of messages. It is valid whatever bytes a message holds.

#include <mailroom/message.hpp>

#include <optional>
#include <string>

namespace mailroom::cli {

/// One line, with its line end.
std::string json_line(const message& received, std::optional<int> attempt);

/// In quotes.
std::string json_string(std::string_view bytes);

struct headers_json {
  std::string text;   // Every header, with U+FFFD for what is not UTF-8.
  std::string base64; // The exact values of those that are not UTF-8; empty if there are none.
};

headers_json json_of(const header_map& headers);

} // namespace mailroom::cli
