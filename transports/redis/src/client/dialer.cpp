#include "client/dialer.hpp"

#include "client/request.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom::redis {
namespace {

void log_in(link& to, const std::string& user, const std::string& password,
            std::string_view options, instant deadline) {
  if (user.empty() && password.empty())
    return;
  const auto& answer = user.empty() ? to.ask({"AUTH", password}, deadline)
                                    : to.ask({"AUTH", user, password}, deadline);
  // The server's own words are left out, since they can repeat the password.
  if (answer.failed() && !is_passing(answer))
    throw needs_repair{fmt::format("{} refused the user or the password, or expects none; check {}",
                                   to.name(), options)};
  checked(answer, to.name());
}

} // namespace

dialer::dialer(const url& location)
    : access_{location,
              {"sentinel", "sentinel-user", "sentinel-password", "sentinel-password-file"}} {
  const auto refuse = [&](std::string_view why) {
    throw usage_error{fmt::format("'{}' {}", location.redacted, why)};
  };
  if (location.hosts.empty())
    refuse("names no host; write redis://HOST:PORT");
  const auto number = location.path.size() > 1 ? location.path.substr(1) : "0";
  if (number.size() > 9 || number.find_first_not_of("0123456789") != std::string::npos)
    refuse("has a path that is not a database number; write redis://HOST:PORT/0");
  database_ = std::to_string(to_number(number));
  if (location.scheme != "rediss" && access_.names_certificates())
    refuse("names certificates, but would not use TLS; write rediss://");
  for (const auto& [name, value] : location.query)
    if (name.starts_with("sentinel") && sentinel_primary().value_or("").empty())
      refuse("does not say which primary to ask the Sentinels for; add sentinel=NAME");
  if (access_.option("sentinel-password") && access_.option("sentinel-password-file"))
    refuse("has both a sentinel-password and a sentinel-password-file; drop one of them");
}

std::vector<address> dialer::hosts() const {
  std::vector<address> all;
  for (const auto& [host, port] : access_.address().hosts)
    all.push_back({host, port.value_or(sentinel_primary() ? 26379 : 6379)});
  return all;
}

std::optional<net::tls_files> dialer::tls() const {
  if (access_.address().scheme != "rediss")
    return std::nullopt;
  return net::tls_files{access_};
}

std::unique_ptr<link> dialer::open(const address& peer, std::vector<std::stop_token> stops,
                                   instant deadline) const {
  auto user = access_.address().user;
  auto password = access_.password();
  // As redis-cli reads redis://SECRET@HOST.
  if (password.empty())
    std::swap(user, password);
  auto opened = std::make_unique<link>(
      socket_options{peer, "Redis at " + peer.text(), tls(), std::move(stops)}, deadline);
  log_in(*opened, user, password, "those in the URL or its password-file", deadline);
  if (database_ != "0") {
    const auto& answer = opened->ask({"SELECT", database_}, deadline);
    if (answer.code() == "ERR" && !is_passing(answer))
      throw needs_repair{fmt::format("{} has no database {} ({}); use a lower number, and in a "
                                     "cluster 0",
                                     opened->name(), database_, answer.text)};
    checked(answer, opened->name());
  }
  return opened;
}

std::unique_ptr<link> dialer::open_sentinel(const address& peer, std::stop_token stop,
                                            instant deadline) const {
  const auto password =
      access_.secret("sentinel-password-file", access_.option("sentinel-password").value_or(""));
  auto opened = std::make_unique<link>(
      socket_options{peer, "the Sentinel at " + peer.text(), tls(), {std::move(stop)}}, deadline);
  log_in(*opened, access_.option("sentinel-user").value_or(""), password,
         "sentinel-user and sentinel-password", deadline);
  return opened;
}

} // namespace mailroom::redis
