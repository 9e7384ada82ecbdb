#include "transport/layout.hpp"

#include "transport/waits.hpp"

#include <fmt/format.h>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view lease_setting = "mailroom.messaging.lease";
constexpr std::string_view queue_type_setting = "mailroom.amqp.queue-type";

std::string mapping(std::string_view destination, std::string_view part) {
  return fmt::format("mailroom.amqp.destinations.{}.{}", destination, part);
}

std::optional<derived_default> half_a_lease(const setting_reader& read) {
  const auto lease = parse_duration(read(lease_setting).value());
  const auto half = std::chrono::ceil<std::chrono::seconds>(lease / 2);
  return derived_default{format_duration(std::min<duration>(half, 1h)), std::string{lease_setting}};
}

void make_exchanges(client& broker) {
  broker.now_and_then("exchanges", [&] {
    broker.declare_exchange(groups_exchange, "direct");
    broker.declare_exchange(watchers_exchange, "direct");
  });
}

} // namespace

std::vector<setting> own_settings() {
  return {
      {.name = std::string{heartbeat_setting},
       .type = setting_type::duration,
       .default_value = "30s",
       .derive = half_a_lease,
       .derived_from = "half of `mailroom.messaging.lease`, in whole seconds",
       .at_most = "1h",
       .aliases = {{"spring.rabbitmq.requested-heartbeat", 1s}},
       .help = "RabbitMQ takes back the messages of a process that is silent for twice this. 0 "
               "is never."},
      {.name = std::string{queue_type_setting},
       .type = setting_type::choice,
       .default_value = "auto",
       .choices = {"auto", "default", "quorum"},
       .help = "Of the plain queues and dead letters that mailroom makes: the virtual host's "
               "default, as Spring's are, or replicated. `auto` is `quorum` with several hosts."},
      {.name = mapping("<name>", "exchange"),
       .help = "An existing exchange, to which sends go and named groups are bound."},
      {.name = mapping("<name>", "routing-key"),
       .help = "On that exchange. Without it, the destination's name."},
      {.name = mapping("<name>", "queue"),
       .help = "What a listener that names no group reads. Without it, the destination's name."},
  };
}

void check_not_reserved(std::string_view destination) {
  if (destination.starts_with("amq.") || destination.starts_with("mailroom.wait.") ||
      destination == catalog_queue)
    throw usage_error{fmt::format("on RabbitMQ the name '{}' is reserved; give the destination "
                                  "another name",
                                  destination)};
}

layout::layout(const settings& from, bool has_several_hosts)
    : settings_{from}, quorum_{from.text(queue_type_setting) == "quorum" ||
                               (from.text(queue_type_setting) == "auto" && has_several_hosts)},
      lease_{from.time(lease_setting)},
      most_bytes_ahead_{
          static_cast<std::size_t>(from.integer("mailroom.messaging.max-in-flight-size"))} {
  for (const auto& name : from.names_in(mapping("<name>", "routing-key")))
    if (!of(name).mapped && !from.text(mapping(name, "routing-key")).empty())
      throw usage_error{fmt::format("{} is for an exchange; set {} too, or name a queue in {}",
                                    mapping(name, "routing-key"), mapping(name, "exchange"),
                                    mapping(name, "queue"))};
}

place layout::of(const std::string& destination) const {
  const auto given = [&](std::string_view part) {
    return settings_.text(mapping(destination, part));
  };
  const auto queue = given("queue");
  place found{destination, queue.empty() ? destination : queue, !queue.empty()};
  if (const auto exchange = given("exchange"); !exchange.empty()) {
    const auto key = given("routing-key");
    found.mapped = {exchange, key.empty() ? destination : key};
  }
  return found;
}

void layout::make_plain_queue(client& broker, const place& at) const {
  if (quorum_)
    make_replicated_queue(broker, at.queue);
  else
    broker.declare_queue(at.queue, {});
  if (at.mapped)
    broker.bind_queue(at.queue, *at.mapped);
  else
    bind_for_waits(broker, at.queue, at.destination);
}

std::string layout::make_temporary_queue(client& broker,
                                         const transports::group_spec& group) const {
  const bool takes_replies = is_reply_channel(group.destination);
  auto name = takes_replies ? group.destination : queue_of(group.destination, group.name);
  // Not auto-delete, since a listener cancels its consumer whenever its pace changes.
  broker.declare_queue(
      name, std::array{text_field("x-queue-type", "classic"),
                       number_field("x-expires", std::clamp<duration>(lease_, 1s, 24h).count())});
  if (!takes_replies) {
    make_exchanges(broker);
    broker.bind_queue(name, {std::string{watchers_exchange}, group.destination});
    bind_for_waits(broker, name, group.destination);
  }
  return name;
}

void make_replicated_queue(client& broker, const std::string& name) {
  broker.declare_quorum_queue(name, {no_delivery_limit()});
}

void bind_group(client& broker, const place& at, const std::string& group) {
  const auto queue = queue_of(at.destination, group);
  make_exchanges(broker);
  broker.bind_queue(queue, at.group_source());
  if (!at.mapped)
    bind_for_waits(broker, queue, at.destination);
}

} // namespace mailroom::amqp
