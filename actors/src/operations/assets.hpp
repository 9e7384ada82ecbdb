#pragma once

#include <span>
#include <string_view>

// The console's files, which console/embed.cmake compiles in.

namespace mailroom::detail {

struct asset {
  std::string_view path; // "/", "/console.js" and so on.
  std::string_view content_type;
  std::string_view body;
};

std::span<const asset> console_assets();

/// HTML that needs no other file and has no script. Its form posts `token` to `sign-in`.
std::string_view sign_in_page();

} // namespace mailroom::detail
