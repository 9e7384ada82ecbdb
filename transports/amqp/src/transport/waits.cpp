#include "transport/waits.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::amqp {
namespace {

constexpr std::int64_t step = 10; // Milliseconds.

// Where messages come out, under the routing key with which they went in.
constexpr std::string_view due_exchange = "mailroom.due";

// A wait queue keeps a message that it can pass to no queue, and a few of those would stop it. So
// what was due in a queue that is deleted or down goes here. That works only if queues are bound to
// `due_exchange` directly: an exchange in between counts as a route even if it leads nowhere.
constexpr std::string_view sink = "mailroom.unrouted";
constexpr duration kept_in_sink = std::chrono::days{7};
constexpr std::string_view exchange_header = "mailroom-amqp-exchange";

/// A headers exchange. It passes a message to the queue of its digit in that place, or else on to
/// the exchange of the place below. That of place 0 passes messages to mapped exchanges.
std::string exchange_of(std::size_t place) {
  return fmt::format("mailroom.wait.e{}", place);
}

void make_due_exchange(client& broker) {
  broker.now_and_then(std::string{due_exchange}, [&] {
    broker.declare_exchange(due_exchange, "direct",
                            std::array{text_field("alternate-exchange", sink)});
  });
}

void make_way_out(client& broker) {
  broker.declare_exchange(sink, "fanout");
  broker.declare_quorum_queue(
      std::string{sink},
      {number_field("x-message-ttl", kept_in_sink.count()), no_delivery_limit()});
  broker.bind_queue(sink, {std::string{sink}, ""});
  make_due_exchange(broker);
}

void make_place(client& broker, std::size_t place) {
  const auto name = exchange_of(place);
  broker.now_and_then(name, [&] {
    if (place == 0)
      make_way_out(broker);
    else
      make_place(broker, place - 1);
    const auto below = place == 0 ? std::string{due_exchange} : exchange_of(place - 1);
    broker.declare_exchange(name, "headers", std::array{text_field("alternate-exchange", below)});
  });
}

void make_wait_queue(client& broker, std::size_t place, const field& digit) {
  const auto time = std::string{view_of(digit.value.value.bytes)} + std::string(place, '0');
  const auto name = fmt::format("mailroom.wait.{}ms", time);
  broker.now_and_then(name, [&] {
    const auto below = exchange_of(place - 1);
    // With anything less, the broker may lose a message on its way out.
    broker.declare_quorum_queue(name, {number_field("x-message-ttl", std::stoll(time)),
                                       text_field("x-dead-letter-exchange", below),
                                       text_field("x-dead-letter-strategy", "at-least-once"),
                                       text_field("x-overflow", "reject-publish")});
    broker.bind_queue(name, {exchange_of(place), ""}, {&digit, 1});
  });
}

} // namespace

void bind_for_waits(client& broker, std::string_view queue, const std::string& key) {
  make_due_exchange(broker);
  broker.bind_queue(queue, {std::string{due_exchange}, key});
}

void recover_due(client& broker, const std::string& queue, std::span<const std::string> keys) {
  const auto stop_at = broker.deadline() - (broker.deadline() - steady_now()) / 2;
  auto left = broker.look(std::string{sink}).value_or(queue_figures{}).messages;
  if (left == 0)
    return;
  // Its end gives back those of other queues.
  const auto source = broker.open(client::role::reading);
  while (left > 0 && steady_now() < stop_at) {
    auto page = source->get(sink, static_cast<std::size_t>(left));
    left = page.empty() ? 0 : left - std::ssize(page);
    std::erase_if(page,
                  [&](const arrival& next) { return std::ranges::count(keys, next.key) == 0; });
    if (page.empty())
      continue;
    const auto outlet = broker.open(client::role::writing);
    for (const auto& next : page)
      outlet->publish({"", queue}, next.leased.body, next.leased.history);
    if (std::ranges::count(outlet->confirms(false), fate::taken) != std::ssize(page))
      break;
    for (const auto& next : page)
      source->acknowledge(next.tag);
  }
  source->catch_up();
}

void publish_later(client& broker, channel& over, duration wait, const target& then,
                   const record& body, const transports::history& past,
                   std::span<const field> steering) {
  const auto rounded =
      (std::clamp(wait, duration{1}, longest_wait).count() + step - 1) / step * step;
  const auto digits = std::to_string(rounded);
  const auto top = digits.size() - 1;
  make_place(broker, top);

  std::vector<field> headers{steering.begin(), steering.end()};
  std::vector<std::string> names(digits.size());
  for (std::size_t place = 1; place <= top; ++place) {
    const auto digit = std::string_view{digits}.substr(top - place, 1);
    if (digit == "0")
      continue;
    names[place] = fmt::format("{}e{}", steering_prefix, place);
    make_wait_queue(broker, place, headers.emplace_back(text_field(names[place], digit)));
  }
  if (!then.exchange.empty()) {
    const auto& named = headers.emplace_back(text_field(exchange_header, then.exchange));
    broker.now_and_then("to " + then.exchange, [&] {
      broker.bind_exchange(then.exchange, {exchange_of(0), ""}, {&named, 1});
    });
  }
  over.publish({exchange_of(top), then.key}, body, past, headers);
}

} // namespace mailroom::amqp
