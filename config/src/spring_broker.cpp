#include "spring.hpp"
#include "text.hpp"
#include "url_text.hpp"
#include "values.hpp"

#include <algorithm>
#include <array>

namespace mailroom::detail {
namespace {

// Runs `parse` on the value of the setting `name`, which an error then names.
template <class Parser>
auto parse_setting(std::string_view name, const std::string& value, Parser parse) {
  try {
    return parse(value);
  } catch (const usage_error& failure) {
    refuse("{}: {}", name, failure.what());
  }
}

// Each address is `host:port` or a URL. The first gives all but the other hosts.
url read_addresses(const std::string& list) {
  url joined;
  for (const auto& address : split(list, ',')) {
    auto parsed = parse_url(address.find("://") == npos ? "bare://" + address : address);
    if (joined.hosts.empty())
      joined = std::move(parsed);
    else
      joined.hosts.insert(joined.hosts.end(), parsed.hosts.begin(), parsed.hosts.end());
  }
  if (joined.hosts.empty())
    refuse("no host is named; write HOST:PORT, with commas between several");
  return joined;
}

std::optional<url> rabbitmq(const setting_reader& read) {
  const auto get = [&](std::string_view name) {
    return read(fmt::format("spring.rabbitmq.{}", name)).value_or("");
  };
  constexpr std::array connecting{"addresses", "host",         "port",       "username",
                                  "password",  "virtual-host", "ssl.enabled"};
  if (std::ranges::all_of(connecting, [&](auto name) { return get(name).empty(); }))
    return std::nullopt;
  const auto get_or = [&](std::string_view name, const char* otherwise) {
    return get(name).empty() ? otherwise : get(name);
  };

  url broker;
  if (const auto addresses = get("addresses"); !addresses.empty()) {
    broker = parse_setting("spring.rabbitmq.addresses", addresses, read_addresses);
  } else {
    auto host = get_or("host", "localhost");
    if (host.find(':') != npos && !host.starts_with('['))
      host = fmt::format("[{}]", host);
    if (const auto port = get("port"); !port.empty())
      host += ":" + port;
    broker = parse_setting("spring.rabbitmq.host and .port", host, read_addresses);
  }
  if (!broker.scheme.starts_with("amqp")) {
    const auto tls = get_or("ssl.enabled", get("ssl.bundle").empty() ? "false" : "true");
    broker.scheme =
        parse_setting("spring.rabbitmq.ssl.enabled", tls, parse_flag) ? "amqps" : "amqp";
  }
  if (broker.user.empty())
    broker.user = get_or("username", "guest");
  if (broker.password.empty())
    broker.password = get_or("password", "guest");
  if (const auto host = get("virtual-host"); broker.path.size() <= 1 && !host.empty())
    broker.path = "/" + host;
  return broker;
}

// One option of a JAAS line: `...PlainLoginModule required username="ada" password="x";`.
std::string jaas_option(std::string_view line, std::string_view wanted) {
  while (!line.empty()) {
    const auto before = trim(take_until(line, "="));
    skip(line, "=");
    line = trim(line);
    const auto* ends = skip(line, "\"") ? "\"" : skip(line, "'") ? "'" : " ;";
    std::string value;
    for (; !line.empty() && std::string_view{ends}.find(line[0]) == npos; line.remove_prefix(1)) {
      if (line.size() > 1)
        skip(line, "\\");
      value += line[0];
    }
    take_while(line, ends);
    if (before.substr(before.find_last_of(" \t\n") + 1) == wanted)
      return value;
  }
  return "";
}

std::optional<url> kafka(const setting_reader& read) {
  // One URL serves both sides, and a side's own value overrides the common one.
  const auto get = [&](std::string_view name) {
    for (const auto* side : {"consumer.", "producer.", ""})
      if (auto value = read(fmt::format("spring.kafka.{}{}", side, name)); value && !value->empty())
        return *value;
    return std::string{};
  };
  const auto servers = get("bootstrap-servers");
  if (servers.empty())
    return std::nullopt;
  auto broker = parse_setting("spring.kafka.bootstrap-servers", servers, read_addresses);
  auto protocol = upper(get("properties.security.protocol"));
  if (protocol.empty())
    protocol = upper(get("security.protocol"));
  broker.scheme = protocol.ends_with("SSL") ? "kafkas" : "kafka";
  // Of Java's trust stores, OpenSSL reads only this kind.
  if (broker.scheme == "kafkas" && upper(get("ssl.trust-store-type")) == "PEM") {
    const auto location = get("ssl.trust-store-location");
    std::string_view path = location;
    if (skip(path, "file:"))
      skip(path, "//");
    if (!path.empty())
      broker.query["ca-file"] = path;
  }
  if (protocol.starts_with("SASL")) {
    const auto jaas = get("properties.sasl.jaas.config");
    broker.user = jaas_option(jaas, "username");
    broker.password = jaas_option(jaas, "password");
    if (const auto mechanism = get("properties.sasl.mechanism"); !mechanism.empty())
      broker.query["sasl.mechanism"] = mechanism;
  }
  return broker;
}

} // namespace

std::optional<derived_default> spring_broker(const setting_reader& read) {
  if (const auto broker = rabbitmq(read))
    return derived_default{format_url(*broker), "spring.rabbitmq.*"};
  if (const auto broker = kafka(read))
    return derived_default{format_url(*broker), "spring.kafka.*"};
  return std::nullopt;
}

} // namespace mailroom::detail
