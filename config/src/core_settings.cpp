#include "core_settings.hpp"

#include "spring.hpp"
#include "text.hpp"

#include <cerrno>

namespace mailroom::detail {
namespace {

std::optional<derived_default> default_database(const setting_reader& read) {
  if (auto source = spring_data_source(read))
    return source;
  const auto messaging = read("mailroom.messaging.url").value_or("");
  const auto scheme = lower(trim(messaging.substr(0, messaging.find(':'))));
  for (const auto* sql : {"sqlite", "postgres", "postgresql", "mysql", "mariadb"})
    if (scheme == sql)
      return derived_default{messaging, "mailroom.messaging.url"};
  return std::nullopt;
}

auto same_as(const char* name) {
  return [name](const setting_reader& read) -> std::optional<derived_default> {
    return derived_default{read(name).value_or(""), name};
  };
}

std::optional<derived_default> executable_name(const setting_reader&) {
  return derived_default{program_invocation_short_name, "default"};
}

} // namespace

std::vector<setting> core_settings() {
  const setting max_backlog{
      .name = "mailroom.messaging.max-backlog",
      .type = setting_type::integer,
      .default_value = "unlimited",
      .at_least = "1",
      .allows_unlimited = true,
      .help = "The most unfinished messages of a destination's slowest group. At it, senders wait "
              "and then fail."};
  const setting compression{.name = "mailroom.messaging.compression",
                            .type = setting_type::choice,
                            .default_value = "none",
                            .choices = {"none", "zstd"},
                            .help =
                                "How payloads are compressed when sent. Receivers read either."};
  std::vector<setting> all{
      {.name = "mailroom.messaging.url",
       .type = setting_type::url,
       .default_value = "db:",
       .derive = spring_broker,
       .derived_from = "Spring's RabbitMQ settings, else its Kafka settings",
       .aliases = {{"cn1.messaging.url"}},
       .help = "Where messages are kept. `db:` stands for `mailroom.db.url`."},
      {.name = "mailroom.db.url",
       .type = setting_type::url,
       .default_value = "sqlite:mailroom.db",
       .derive = default_database,
       .derived_from = "`spring.datasource.*`, else an SQL `mailroom.messaging.url`",
       .help = "The application's database."},
      {.name = "mailroom.db.pool-size",
       .type = setting_type::integer,
       .default_value = "10",
       .at_least = "1",
       .help = "The most transactions that an app has open at once."},
      {.name = "mailroom.db.timeout",
       .type = setting_type::duration,
       .default_value = "60s",
       .at_least = "1ms",
       .allows_unlimited = true,
       .help = "How long a server may take over one statement or commit of a transaction."},
      {.name = "mailroom.messaging.timeout",
       .type = setting_type::duration,
       .default_value = "5s",
       .at_least = "1ms",
       .aliases = {{"cn1.messaging.timeout"}},
       .help = "How long a send may take, connecting included."},
      {.name = "mailroom.messaging.lease",
       .type = setting_type::duration,
       .default_value = "60s",
       .at_least = "100ms",
       .aliases = {{"cn1.messaging.lease"}},
       .help = "How long a dead process keeps its messages from its peers. A live one renews the "
               "lease."},
      {.name = "mailroom.messaging.request-timeout",
       .type = setting_type::duration,
       .default_value = "30s",
       .at_least = "1ms",
       .help = "How long a request waits for its reply. The request and the reply expire then."},
      {.name = "mailroom.messaging.db.poll",
       .type = setting_type::duration,
       .default_value = "500ms",
       .at_least = "1ms",
       .aliases = {{"cn1.messaging.db.poll"}},
       .help = "How often a database is checked for messages when nothing has announced any."},
      {.name = "mailroom.messaging.retry.max-attempts",
       .type = setting_type::integer,
       .default_value = "3",
       .at_least = "1",
       .allows_unlimited = true,
       .aliases = {{"cn1.messaging.retry.max-attempts"}},
       .help = "Attempts, the first included, before a message is dead-lettered."},
      {.name = "mailroom.messaging.retry.backoff",
       .type = setting_type::duration,
       .default_value = "1s",
       .aliases = {{"cn1.messaging.retry.backoff"}},
       .help = "The wait before the first retry."},
      {.name = "mailroom.messaging.retry.multiplier",
       .type = setting_type::number,
       .default_value = "2",
       .at_least = "1",
       .aliases = {{"cn1.messaging.retry.multiplier"}},
       .help = "Each wait is this many times the one before."},
      {.name = "mailroom.messaging.retry.max-backoff",
       .type = setting_type::duration,
       .default_value = "30s",
       .aliases = {{"cn1.messaging.retry.max-backoff"}},
       .help = "The longest wait before a retry."},
      {.name = "mailroom.messaging.retention.time",
       .type = setting_type::duration,
       .default_value = "24h",
       .help = "How long finished messages are kept for groups that come late."},
      {.name = "mailroom.messaging.retention.max-messages",
       .type = setting_type::integer,
       .default_value = "100000",
       .help = "The most finished messages that a destination keeps."},
      {.name = "mailroom.messaging.retention.max-size",
       .type = setting_type::size,
       .default_value = "64MiB",
       .help = "The most bytes of finished messages that a destination keeps."},
      {.name = "mailroom.messaging.max-in-flight",
       .type = setting_type::integer,
       .default_value = "8192",
       .at_least = "1",
       .help = "The most messages that one listener holds at once."},
      {.name = "mailroom.messaging.max-in-flight-size",
       .type = setting_type::size,
       .default_value = "16MiB",
       .at_least = "1B",
       .help = "The most bytes that one listener holds at once."},
      {.name = "mailroom.messaging.max-pending",
       .type = setting_type::integer,
       .default_value = "65536",
       .at_least = "1",
       .help = "The most sends that wait for the broker. Beyond it, senders wait."},
      {.name = "mailroom.messaging.max-pending-size",
       .type = setting_type::size,
       .default_value = "16MiB",
       .at_least = "1B",
       .help = "The most bytes that wait for the broker. Beyond it, senders wait."},
      {.name = "mailroom.messaging.outbox.sweep",
       .type = setting_type::duration,
       .default_value = "10s",
       .at_least = "100ms",
       .aliases = {{"cn1.messaging.outbox.sweep"}},
       .help = "How long a dead sweeper keeps outbox rows from its peers, and the longest wait "
               "between tries."},
      {.name = "mailroom.messaging.inbox.stagnation",
       .type = setting_type::duration,
       .derive = same_as("mailroom.messaging.lease"),
       .derived_from = "`mailroom.messaging.lease`",
       .at_least = "100ms",
       .help = "How long a duplicate waits for a holder that has stopped, before it takes over."},
      {.name = "mailroom.messaging.inbox.ttl",
       .type = setting_type::duration,
       .default_value = "7d",
       .at_least = "1ms",
       .help = "How long a handled message is remembered, and its steps are kept."},
      {.name = "mailroom.messaging.spool",
       .type = setting_type::text,
       .help = "A local file in which sends land, and from which they are forwarded in order."},
      max_backlog,
      override_of(max_backlog, "mailroom.messaging.destinations.<name>.max-backlog"),
      compression,
      override_of(compression, "mailroom.messaging.destinations.<name>.compression"),
      {.name = "mailroom.limits.payload",
       .type = setting_type::size,
       .default_value = "16MiB",
       .at_least = "1B",
       .at_most = "512MiB",
       .help = "The largest payload, before any compression."},
      {.name = "mailroom.limits.headers",
       .type = setting_type::size,
       .default_value = "64KiB",
       .at_least = "1B",
       .help = "The most bytes in one message's headers."},
      {.name = "mailroom.limits.json-depth",
       .type = setting_type::integer,
       .default_value = "128",
       .at_least = "1",
       .at_most = "1024",
       .help = "The deepest nesting in a JSON payload."},
      {.name = "mailroom.limits.name",
       .type = setting_type::integer,
       .default_value = "200",
       .at_least = "1",
       .at_most = "200",
       .help = "The most characters in the name of a destination or a group."},
      {.name = "mailroom.limits.settings-file",
       .type = setting_type::size,
       .default_value = "1MiB",
       .at_least = "1B",
       .help = "The largest settings file. Set it in the environment or a flag."},
      {.name = "mailroom.shutdown.timeout",
       .type = setting_type::duration,
       .default_value = "25s",
       .allows_unlimited = true,
       .help = "How long running handlers get to finish at shutdown."},
      {.name = "mailroom.shutdown.folder",
       .help = "Where `mailroom stop` finds the apps of this host. Without it, `mailroom-UID` in "
               "the temporary folder."},
      {.name = "mailroom.fleet.enabled",
       .type = setting_type::flag,
       .default_value = "true",
       .help = "Whether a started app obeys `pause`, and reports to consoles."},
      {.name = "mailroom.application.name",
       .type = setting_type::text,
       .derive = executable_name,
       .derived_from = "the executable's name",
       .aliases = {{"spring.application.name"}, {"cn1.application.name"}},
       .help = "What this program's replicas have in common."},
      {.name = "mailroom.messaging.group",
       .type = setting_type::text,
       .derive = same_as("mailroom.application.name"),
       .derived_from = "`mailroom.application.name`",
       .aliases = {{"spring.kafka.consumer.group-id"}},
       .help = "The group of a listener that names none."},
      {.name = "mailroom.log.level",
       .type = setting_type::choice,
       .default_value = "info",
       .choices = {"debug", "info", "warn", "error", "off"},
       .help = "The least severe lines that are logged, to standard error."},
      {.name = "mailroom.log.format",
       .type = setting_type::choice,
       .default_value = "plain",
       .choices = {"plain", "json"},
       .help = "With `json`, each line is an object with `time`, `level`, `logger` and `message`."},
  };
  for (auto& next : state_settings())
    all.push_back(std::move(next));
  return all;
}

} // namespace mailroom::detail
