#include "client/options.hpp"

#include "client/client.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace mailroom::kafka {
namespace {

constexpr std::string_view property_prefix = "mailroom.messaging.kafka.properties.";

// The URL says these, or the guarantees rest on them.
constexpr std::array our_own{"bootstrap.servers",
                             "metadata.broker.list",
                             "security.protocol",
                             "sasl.mechanism",
                             "sasl.mechanisms",
                             "sasl.username",
                             "sasl.password",
                             "group.id",
                             "group.instance.id",
                             "group.protocol",
                             "partition.assignment.strategy",
                             "transactional.id",
                             "enable.auto.commit",
                             "auto.commit.enable",
                             "enable.auto.offset.store",
                             "auto.offset.reset",
                             "enable.partition.eof",
                             "allow.auto.create.topics",
                             "delivery.report.only.error",
                             "log.queue"};

// Off only by a setting of mailroom's own, and never in silence.
constexpr std::array safeguards{"acks", "request.required.acks", "enable.idempotence"};

bool is_among(const auto& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

bool lowers_safety(std::string_view name, std::string_view value) {
  return is_among(safeguards, name) && !is_among(std::array{"all", "-1", "true"}, value);
}

std::string per_destination(std::string_view destination, std::string_view last) {
  return fmt::format("mailroom.messaging.destinations.{}.kafka.{}", destination, last);
}

/// librdkafka lists its properties only as a table, whose first column has their names.
const std::vector<std::string>& property_names() {
  static const auto names = [] {
    char* table = nullptr;
    std::size_t size = 0;
    auto* stream = ::open_memstream(&table, &size);
    if (stream == nullptr)
      throw std::bad_alloc{};
    rd_kafka_conf_properties_show(stream);
    std::fclose(stream);
    const owned<char, std::free> owner{table};
    std::vector<std::string> found;
    std::istringstream lines{table};
    for (std::string line; std::getline(lines, line);)
      if (auto name = line.substr(0, line.find(' ')); name.find('.') != name.npos || name == "acks")
        found.push_back(std::move(name));
    return found;
  }();
  return names;
}

void check_property(const std::string& origin, const std::string& name, const std::string& value) {
  const conf_handle trial{rd_kafka_conf_new()};
  if (const auto why = set_property(*trial, name, value))
    throw usage_error{fmt::format("{}: {}; see librdkafka's CONFIGURATION.md", origin, *why)};
}

/// A side's own value overrides the common one, as in Spring.
void add_spring_properties(properties& to, const settings& from, std::string_view side) {
  const auto take = [&](const std::string& name, const std::string& origin) {
    const auto value = from.find(origin).value_or("");
    if (value.empty())
      return;
    if (lowers_safety(name, value))
      return log::warn(fmt::format("{} is passed over, since it can lose or repeat messages; set "
                                   "{}{} if that is wanted",
                                   origin, property_prefix, name));
    check_property(origin, name, value);
    to[name] = value;
  };
  take("client.id", "spring.kafka.client-id");
  take("client.id", fmt::format("spring.kafka.{}.client-id", side));
  if (side == "producer") {
    take("compression.type", "spring.kafka.producer.compression-type");
    take("acks", "spring.kafka.producer.acks");
  }
  for (const auto& prefix : {std::string{"spring.kafka"}, fmt::format("spring.kafka.{}", side)})
    for (const auto& name : property_names())
      // Java's key stores are not librdkafka's.
      if (!is_among(our_own, name) && !name.starts_with("ssl.keystore."))
        take(name, fmt::format("{}.properties.{}", prefix, name));
}

properties passed_through(const settings& from) {
  properties all;
  for (auto name : from.names_in(fmt::format("{}<name>", property_prefix))) {
    const auto origin = fmt::format("{}{}", property_prefix, name);
    const auto value = from.text(origin);
    std::ranges::replace(name, '_', '.'); // As a variable spells it.
    if (is_among(our_own, name))
      throw usage_error{fmt::format("{}: mailroom sets this property itself, from the URL or for "
                                    "its guarantees; drop it",
                                    origin)};
    check_property(origin, name, value);
    if (lowers_safety(name, value))
      log::warn(fmt::format("{} is {}, so sends may be lost or repeated", origin, value));
    all[name] = value;
  }
  return all;
}

std::string mechanism_of(const transports::server_access& access) {
  const auto& address = access.address();
  auto named = access.option("sasl.mechanism");
  if (address.user.empty() &&
      (named || !address.password.empty() || access.option("password-file")))
    throw usage_error{
        fmt::format("'{}' names no user; write USER:PASSWORD@ before the host", address.redacted)};
  auto mechanism = named.value_or("PLAIN");
  std::ranges::transform(mechanism, mechanism.begin(), [](unsigned char letter) {
    return static_cast<char>(std::toupper(letter));
  });
  if (!is_among(std::array{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, mechanism))
    throw usage_error{fmt::format("the sasl.mechanism of '{}' is not supported; use PLAIN, "
                                  "SCRAM-SHA-256 or SCRAM-SHA-512",
                                  address.redacted)};
  return mechanism;
}

} // namespace

std::vector<setting> kafka_settings() {
  const setting partitions{
      .name = "mailroom.messaging.kafka.partitions",
      .type = setting_type::integer,
      .default_value = "0",
      .help = "The partitions of a topic that mailroom creates. 0 is the broker's default."};
  return {
      partitions,
      override_of(partitions, per_destination("<name>", "partitions")),
      {.name = "mailroom.messaging.kafka.replicas",
       .type = setting_type::integer,
       .default_value = "0",
       .at_most = "32767",
       .help = "The replicas of a topic that mailroom creates. 0 is one a broker, up to three."},
      {.name = std::string{create_setting},
       .type = setting_type::flag,
       .default_value = "true",
       .help = "Whether a missing topic is created."},
      {.name = std::string{record_size_setting},
       .type = setting_type::size,
       .default_value = "17MiB",
       .at_least = "8KiB",
       .at_most = "600MiB",
       .help = "The largest record, and `max.message.bytes` of a topic that mailroom creates."},
      {.name = std::string{start_setting},
       .type = setting_type::choice,
       .default_value = "earliest",
       .choices = {"earliest", "latest", "none"},
       .aliases = {{"spring.kafka.consumer.auto-offset-reset"}},
       .help = "Where a new group starts. With `none` it has to be declared from a time first."},
      {.name = "mailroom.messaging.kafka.hand-over",
       .type = setting_type::duration,
       .default_value = "20s",
       .at_most = "4m",
       .help = "How long a rebalance waits for running handlers."},
      {.name = per_destination("<name>", "type-id"),
       .help = "The `__TypeId__` header, for Spring, of messages that have none."},
      {.name = fmt::format("{}<name>", property_prefix),
       .secret = true,
       .help = "A property of librdkafka, such as `compression.type`."},
  };
}

options::options(const url& address, const settings& from)
    : timeout{from.time("mailroom.messaging.timeout")},
      lease{from.time("mailroom.messaging.lease")},
      hand_over{from.time("mailroom.messaging.kafka.hand-over")},
      largest_record{static_cast<std::size_t>(from.integer(record_size_setting))},
      replicas{static_cast<int>(from.integer("mailroom.messaging.kafka.replicas"))},
      creates_topics{from.flag(create_setting)}, start{from.text(start_setting)},
      access_{address, {"sasl.mechanism"}}, settings_{from}, mechanism_{mechanism_of(access_)} {
  using namespace std::chrono_literals;
  if (address.hosts.empty() || address.path.size() > 1)
    throw usage_error{fmt::format("'{}' is not a Kafka URL; write {}://HOST:PORT, with commas "
                                  "between several and no path",
                                  address.redacted, address.scheme)};
  if (access_.names_certificates() && address.scheme != "kafkas")
    throw usage_error{
        fmt::format("'{}' names certificates but not TLS; write kafkas://", address.redacted)};

  // A flush ends the linger, which only keeps the records of one call together.
  producer_ = {{"enable.idempotence", "true"},
               {"partitioner", "murmur2_random"},
               {"linger.ms", "5"},
               {"retry.backoff.ms", "20"},
               {"message.max.bytes", std::to_string(largest_record + 1024)}};
  consumer_ = {{"isolation.level", "read_committed"},
               {"check.crcs", "true"},
               {"max.poll.interval.ms", "300000"},
               {"queued.min.messages", "8192"},
               {"queued.max.messages.kbytes", "2048"},
               {"fetch.max.bytes", "2000000"},
               {"receive.message.max.bytes", std::to_string(largest_record + 100'000'000)},
               // A partition that starts has to wait for the fetch that is under way.
               {"fetch.wait.max.ms", "100"},
               {"fetch.error.backoff.ms", "100"},
               // Only a look while it is gone tells a topic from the next one of its name.
               {"topic.metadata.refresh.fast.interval.ms", "5"},
               {"enable.auto.commit", "false"},
               {"auto.commit.enable", "false"},
               {"enable.auto.offset.store", "false"},
               {"auto.offset.reset", "error"},
               {"enable.partition.eof", "true"}};
  add_spring_properties(producer_, from, "producer");
  add_spring_properties(consumer_, from, "consumer");
  for (const auto& [name, value] : passed_through(from))
    producer_[name] = consumer_[name] = value;
  // It is about sending, and librdkafka would make no consumer that fetches less.
  consumer_.erase("message.max.bytes");

  const auto time_of = [this](const char* name) {
    return duration{std::atoll(consumer_[name].c_str())};
  };
  const auto session = std::min(std::max<duration>(lease, 1s), time_of("max.poll.interval.ms"));
  consumer_.emplace("session.timeout.ms", std::to_string(session.count()));
  consumer_.emplace("heartbeat.interval.ms",
                    std::to_string(std::min(time_of("session.timeout.ms") / 5, 500ms).count()));
  if (std::ranges::any_of(producer_, [](auto& it) { return lowers_safety(it.first, it.second); })) {
    producer_["enable.idempotence"] = "false";
    producer_.emplace("max.in.flight", "1"); // Or a resend could overtake.
  }
}

properties options::with_access(properties all) const {
  const auto& to = address();
  std::vector<std::string> servers;
  servers.reserve(to.hosts.size());
  for (const auto& [host, port] : to.hosts)
    servers.push_back(host.find(':') == host.npos
                          ? fmt::format("{}:{}", host, port.value_or(9092))
                          : fmt::format("[{}]:{}", host, port.value_or(9092)));
  all["bootstrap.servers"] = fmt::format("{}", fmt::join(servers, ","));
  all["security.protocol"] = fmt::format("{}{}", to.user.empty() ? "" : "sasl_",
                                         to.scheme == "kafkas" ? "ssl" : "plaintext");
  if (!to.user.empty())
    all.insert({{"sasl.mechanism", mechanism_},
                {"sasl.username", to.user},
                {"sasl.password", access_.password()}});
  const auto certificate = access_.readable_file("cert-file");
  const auto key = access_.readable_file("key-file");
  for (const auto& [name, path] : properties{{"ssl.ca.location", access_.readable_file("ca-file")},
                                             {"ssl.certificate.location", certificate},
                                             {"ssl.key.location", key.empty() ? certificate : key}})
    if (!path.empty())
      all[name] = path;
  all.insert({{"client.id", settings_.text("mailroom.application.name")},
              {"allow.auto.create.topics", "false"},
              {"socket.nagle.disable", "true"},
              {"socket.keepalive.enable", "true"},
              {"reconnect.backoff.ms", "20"},
              {"reconnect.backoff.max.ms", "1000"},
              {"topic.metadata.refresh.interval.ms", "30000"}});
  return all;
}

properties options::for_producer() const {
  return with_access(producer_);
}

properties options::for_consumer() const {
  return with_access(consumer_);
}

int options::partitions_of(const std::string& destination) const {
  return static_cast<int>(settings_.integer(per_destination(destination, "partitions")));
}

std::string options::type_id_of(const std::string& destination) const {
  return settings_.text(per_destination(destination, "type-id"));
}

} // namespace mailroom::kafka
