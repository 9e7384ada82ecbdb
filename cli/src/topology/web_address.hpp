#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::cli {

/// An http or https URL, in the parts by which an allow-list judges it.
struct web_address {
  /// Empty for what is no such URL, or has a user or a password.
  static std::optional<web_address> parse(std::string_view text);
  /// Where a redirect from here leads.
  std::optional<web_address> follow(std::string_view location) const;

  /// As an entry of an allow-list: the same scheme and port, the same host or one that `*.` stands
  /// for, and a path that starts with the same whole segments.
  bool allows(const web_address& other) const;
  /// The only part to show, since a path or a query may be secret.
  std::string origin() const;

  std::string text;
  std::string scheme;
  std::string host;
  std::string port;
  std::vector<std::string> segments; // Decoded.
};

} // namespace mailroom::cli
