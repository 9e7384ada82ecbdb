#include "secrets.hpp"

#include "text.hpp"

#include <algorithm>
#include <array>

namespace mailroom::detail {
namespace {

// Secrets are marked on the untouched text, as hiding one could remove the sign of another.
using marks = std::string;

void mark(marks& secret, std::size_t from, std::size_t to) {
  secret.replace(from, to - from, to - from, '*');
}

void mark_password(std::string_view text, marks& secret) {
  const auto end = text.rfind('@');
  const auto before = text.substr(0, end);
  const auto first_colon = before.find(':');
  if (end == npos || first_colon == npos)
    return;
  const auto slashes = before.find("://");
  if (slashes == npos)
    return mark(secret, first_colon + 1, end);
  // A lone name is hidden too: Redis and others take it as the password.
  const auto user = slashes + 3;
  const auto colon = before.find(':', user);
  mark(secret, colon == npos ? user : colon + 1, end);
}

void mark_options(std::string_view text, marks& secret) {
  for (auto rest = text; !rest.empty();) {
    const auto before = take_until(rest, "=");
    const auto name = trim(before).substr(trim(before).find_last_of("?&;, ") + 1);
    if (skip(rest, "=") && looks_secret(name)) {
      const auto from = text.size() - rest.size();
      mark(secret, from, from + take_until(rest, "&").size());
    }
  }
}

} // namespace

bool looks_secret(std::string_view name) {
  constexpr std::array anywhere{"pass",  "pwd",           "secret",
                                "token", "credential",    "signature",
                                "jaas",  "authorization", "applicationjson"};
  constexpr std::array at_end{"key", "keys", "keybase", "auth", "sig"};
  auto letters = lower(name);
  std::erase_if(letters, [](char c) { return !is_letter(c); });
  return std::ranges::any_of(anywhere, [&](auto word) { return letters.find(word) != npos; }) ||
         std::ranges::any_of(at_end, [&](auto word) { return letters.ends_with(word); });
}

std::string redact(std::string_view text) {
  marks secret(text.size(), ' ');
  mark_password(text, secret);
  mark_options(text, secret);
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (secret[at] == ' ')
      shown += text[at];
    else if (at == 0 || secret[at - 1] == ' ')
      shown += hidden;
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 120;
  auto shown = redact(text);
  if (shown.size() > longest)
    shown = shown.substr(0, longest) + "...";
  std::ranges::replace_if(shown, is_control, ' ');
  return fmt::format("'{}'", shown);
}

} // namespace mailroom::detail
