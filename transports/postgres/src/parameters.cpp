#include "parameters.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <filesystem>

namespace mailroom::postgres {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string ssl_mode(const transports::server_access& access) {
  return access.option("sslmode").value_or(variable("PGSSLMODE"));
}

/// libpq 15 looks only in the user's home, where most have nothing.
std::string trusted_certificates() {
  std::error_code unreadable;
  for (const auto& path : {variable("PGSSLROOTCERT"), variable("HOME") + "/.postgresql/root.crt",
                           variable("SSL_CERT_FILE")})
    if (std::filesystem::exists(path, unreadable))
      return path;
  return "/etc/ssl/certs/ca-certificates.crt";
}

} // namespace

transports::server_access check_url(const url& address) {
  transports::server_access access{address,
                                   {"sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword",
                                    "sslcrl", "gssencmode", "channel_binding", "application_name",
                                    "connect_timeout", "options", "target_session_attrs", "host",
                                    "port", "user", "password", "passfile", "service"}};
  constexpr std::array modes{"",        "disable",   "allow",      "prefer",
                             "require", "verify-ca", "verify-full"};
  if (std::ranges::count(modes, ssl_mode(access)) == 0)
    throw usage_error{fmt::format("unknown sslmode '{}' for '{}'; write verify-full, verify-ca or "
                                  "disable",
                                  ssl_mode(access), address.redacted)};
  return access;
}

sql::encryption encryption_for(const transports::server_access& access, const endpoint& host) {
  const auto mode = ssl_mode(access);
  if (mode == "disable")
    return sql::encryption::off;
  if (mode == "require" || mode.starts_with("verify") || access.option("sslrootcert") ||
      access.option("sslcert"))
    return sql::encryption::required;
  return sql::default_encryption(
      access, host.host.empty() ? access.option("host").value_or(variable("PGHOST")) : host.host);
}

std::map<std::string, std::string> connection_parameters(const transports::server_access& access,
                                                         const endpoint& host, bool encrypted) {
  const auto& address = access.address();
  std::map<std::string, std::string> all{{"fallback_application_name", "mailroom"},
                                         {"target_session_attrs", "read-write"}};
  for (const auto& [name, value] : address.query)
    if (!name.ends_with("-file"))
      all[name] = value;
  const auto set = [&all](const char* name, const std::string& value) {
    if (!value.empty())
      all[name] = value;
  };
  set("host", host.host);
  set("port", host.port ? std::to_string(*host.port) : "");
  set("dbname", sql::database_name(address));
  set("user", address.user);
  set("password", access.password());
  set("sslrootcert", access.readable_file("ca-file"));
  set("sslcert", access.readable_file("cert-file"));
  set("sslkey", access.readable_file(access.option("key-file") ? "key-file" : "cert-file"));

  // Even `require` verifies: encrypting to whoever answers protects nothing.
  all["sslmode"] = !encrypted                        ? "disable"
                   : ssl_mode(access) == "verify-ca" ? "verify-ca"
                                                     : "verify-full";
  if (auto& trusted = all["sslrootcert"]; trusted.empty() || trusted == "system")
    trusted = trusted_certificates();
  return all;
}

} // namespace mailroom::postgres
