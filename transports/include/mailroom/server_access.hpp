#pragma once

#include <mailroom/url.hpp>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom::transports {

/// What the URL of any server says of accounts and certificates, in the options `password-file`,
/// `ca-file`, `cert-file` and `key-file`. Files are read at each use, so that a new connection
/// picks up a rotated secret.
class server_access {
public:
  /// Throws usage_error for an option that is neither one of those nor the back end's own.
  server_access(url address, std::initializer_list<std::string_view> own_options);

  const url& address() const { return address_; }
  std::optional<std::string> option(std::string_view name) const;

  /// From the URL or its file. Throws needs_repair if the file cannot be read.
  std::string password() const { return secret("password-file", address_.password); }
  /// What the file named by an option holds, less its line end, or else `otherwise`.
  std::string secret(std::string_view file_option, const std::string& otherwise) const;

  /// The path in an option, or empty. Throws needs_repair if the file cannot be read.
  std::string readable_file(std::string_view file_option) const;
  /// Whether the URL names any certificate or key.
  bool names_certificates() const;

private:
  url address_;
};

/// True for a host that is this machine by its very name, so that no network lies between.
bool is_loopback(std::string_view host);

} // namespace mailroom::transports
