#include "spring.hpp"
#include "text.hpp"
#include "url_text.hpp"
#include "values.hpp"

#include <algorithm>
#include <array>

namespace mailroom::detail {
namespace {

url translate(const std::function<std::string(std::string_view)>& get) {
  url server;
  if (const auto whole = get("url"); !whole.empty()) {
    server = parse_url(whole);
    if (server.scheme != "redis" && server.scheme != "rediss")
      refuse("url must start with redis:// or rediss://");
    // To Spring a lone word before the '@' is the password.
    if (server.password.empty())
      std::swap(server.user, server.password);
  } else {
    auto host = get("host").empty() ? "localhost" : get("host");
    if (host.find(':') != npos && !host.starts_with('['))
      host = fmt::format("[{}]", host);
    const auto port = get("port");
    server = parse_url(fmt::format("redis://{}{}{}", host, port.empty() ? "" : ":", port));
    server.user = get("username");
    server.password = get("password");
    if (const auto database = get("database"); !database.empty())
      server.path = "/" + database;
  }
  const auto tls = get("ssl.enabled");
  if (tls.empty() ? !get("ssl.bundle").empty() : parse_flag(tls))
    server.scheme = "rediss";

  const bool has_sentinels = !get("sentinel.master").empty();
  if (const auto nodes = split(get(has_sentinels ? "sentinel.nodes" : "cluster.nodes"), ',');
      !nodes.empty())
    server.hosts = parse_url("redis://" + join(nodes, ",")).hosts;
  else if (has_sentinels)
    refuse("sentinel.master is set and sentinel.nodes is not; write HOST:PORT for each Sentinel");
  for (const auto& [theirs, ours] : {std::pair{"sentinel.master", "sentinel"},
                                     {"sentinel.username", "sentinel-user"},
                                     {"sentinel.password", "sentinel-password"}})
    if (auto value = get(theirs); has_sentinels && !value.empty())
      server.query[ours] = std::move(value);
  return server;
}

} // namespace

std::optional<derived_default> spring_redis(const setting_reader& read) {
  const auto get = [&](std::string_view name) {
    return read(fmt::format("spring.data.redis.{}", name)).value_or("");
  };
  constexpr std::array connecting{"url",          "host",     "port",        "username",
                                  "password",     "database", "ssl.enabled", "sentinel.master",
                                  "cluster.nodes"};
  if (std::ranges::all_of(connecting, [&](auto name) { return get(name).empty(); }))
    return std::nullopt;
  try {
    return derived_default{format_url(translate(get)), "spring.data.redis.*"};
  } catch (const usage_error& failure) {
    refuse("spring.data.redis.*: {}", failure.what());
  }
}

} // namespace mailroom::detail
