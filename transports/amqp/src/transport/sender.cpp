#include "transport/sender.hpp"

#include "transport/groups.hpp"
#include "transport/waits.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/backoff.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t segment_bytes = 8 << 20;
constexpr std::size_t largest_probe = 16 << 10;
constexpr std::size_t most_routes = 10'000;
// For the id, a dead letter's headers, and the broker's record of each wait.
constexpr std::size_t frame_reserve = 8 << 10;

/// Spring writes `exchange/key` for a reply that is to go through an exchange.
target reply_target(const std::string& destination) {
  const auto address = reply_address(destination);
  const auto slash = address.find('/');
  if (slash == std::string::npos || address.starts_with("amq.rabbitmq.reply-to"))
    return {"", address};
  return {address.substr(0, slash), address.substr(slash + 1)};
}

const message& empty_probe() {
  static const auto made = message_builder{""}.build({.id = "probe"});
  return made;
}

std::string nothing_bound(const place& at) {
  return fmt::format("no queue is known to be bound to the exchange '{}' with the routing key "
                     "'{}'; bind one, start a listener, or name one in "
                     "mailroom.amqp.destinations.{}.queue",
                     at.mapped->exchange, at.mapped->key, at.destination);
}

} // namespace

void check_sendable(const message& outgoing) {
  const auto refuse = [&](std::string_view why) {
    throw usage_error{fmt::format("cannot send to '{}': {}", outgoing.destination(), why)};
  };
  check_not_reserved(outgoing.destination());
  std::size_t size = outgoing.key().size();
  outgoing.for_each_header([&](std::string_view name, std::string_view value) {
    if (name.size() > longest_short_text)
      refuse(fmt::format("a header's name has {} bytes, and RabbitMQ takes {}; shorten it",
                         name.size(), longest_short_text));
    if (is_reserved_header(name))
      refuse(fmt::format("the header '{}' has a meaning of its own on RabbitMQ; rename it", name));
    size += name.size() + value.size() + 6;
  });
  if (size > usual_frame_size - frame_reserve)
    refuse(fmt::format("the key and headers take {} bytes, and RabbitMQ's frame has room for {}; "
                       "move data to the payload",
                       size, usual_frame_size - frame_reserve));
  if (!is_reply_channel(outgoing.destination()) &&
      outgoing.destination().size() > longest_short_text)
    refuse(fmt::format("RabbitMQ takes names of {} bytes; shorten it", longest_short_text));
  if (const auto due = outgoing.due_at(); due && is_reply_channel(outgoing.destination()))
    refuse("RabbitMQ cannot `delay` a reply; drop the option");
  else if (due && *due - wall_now() > longest_wait)
    refuse("on RabbitMQ a `delay` is at most three years; shorten it");
}

std::vector<transports::refusal>
sender::publish(std::span<const transports::publication* const> batch) {
  if (routes_.size() > most_routes)
    routes_.clear();
  special_routes_.clear();
  refusals_.clear();

  const auto now = wall_now();
  std::vector<parcel> segment;
  std::size_t bytes = 0;
  const auto send = [&] {
    send_segment(segment);
    segment.clear();
    bytes = 0;
  };
  for (std::size_t number = 0; number < batch.size(); ++number) {
    const auto& [destination, messages] = *batch[number];
    const bool is_reply = is_reply_channel(destination);
    route* usual = nullptr;
    for (std::size_t index = 0; index < messages.size(); ++index) {
      const auto& body = messages[index];
      using enum route::purpose;
      route* way = is_reply                                    ? &special_route(body, reply)
                   : !body.is_special()                        ? nullptr
                   : !body.only_group().empty()                ? &special_route(body, replay)
                   : body.due_at().value_or(timestamp{}) > now ? &special_route(body, delayed)
                                                               : nullptr;
      if (way == nullptr)
        way = usual = usual != nullptr ? usual : &ordinary_route(destination);

      // One that may close the channel goes alone, or its neighbours would be sent twice.
      const bool risky = body.payload().size() > largest_taken_ ||
                         (is_reply && !way->lanes[plain].to.exchange.empty());
      if (risky)
        send();
      segment.push_back({&body, way, number, index});
      bytes += body.packed().size();
      if (risky || bytes >= segment_bytes)
        send();
    }
  }
  send();
  std::ranges::sort(refusals_, {}, [](const auto& next) {
    return std::pair{next.publication, next.message};
  });
  return std::move(refusals_);
}

sender::route& sender::ordinary_route(const std::string& destination) {
  if (const auto found = routes_.find(destination); found != routes_.end())
    return found->second;
  route made{.at = names_.of(destination)};
  const auto& at = made.at;
  // On this channel, so that a process which only sends has one connection.
  for (const auto exchange : {groups_exchange, watchers_exchange})
    if (routes_.empty())
      broker_.outlet().call(AMQP_EXCHANGE_DECLARE_METHOD,
                            amqp_exchange_declare_t{.exchange = bytes_of(exchange),
                                                    .type = bytes_of("direct"),
                                                    .durable = 1});
  made.lanes[plain] = {at.mapped.value_or(target{"", at.queue}), lane::state::unknown};
  if (!at.mapped)
    made.lanes[groups] = {at.group_source(), lane::state::unknown};
  made.lanes[watchers] = {{std::string{watchers_exchange}, destination}, lane::state::dormant};
  // Status counts dead letters also in a queue that someone else has made.
  if (holds_dead_letters(destination) && !unless_refused(AMQP_NOT_FOUND, [&] {
        catalog known{broker_};
        start_plain_queue(broker_, names_, known, at);
      }))
    names_.make_plain_queue(broker_, at); // The catalog's node is down. A later sender lists it.
  return routes_.emplace(destination, std::move(made)).first->second;
}

sender::route& sender::special_route(const message& outgoing, route::purpose purpose) {
  const auto& destination = outgoing.destination();
  const std::string group{outgoing.only_group()};
  auto [found, is_new] = special_routes_.try_emplace({destination, purpose, group});
  auto& made = found->second;
  if (!is_new)
    return made;
  made.is = purpose;
  auto& [to, state, probed_in] = made.lanes[plain];
  state = lane::state::live;
  if (purpose == route::purpose::reply) {
    to = reply_target(destination);
    if (to.exchange.size() + to.key.size() > longest_short_text)
      state = lane::state::absent;
    return made;
  }
  made.at = names_.of(destination);
  if (purpose == route::purpose::delayed)
    to = made.at.mapped.value_or(target{"", destination});
  else if (to.key = listed_queue(catalog{broker_}, made.at, group); to.key.empty())
    state = lane::state::absent;
  return made;
}

/// While the catalog's node is down, a probe can still show that there are groups.
bool sender::goes_past_catalog(const place& at) {
  const std::array name{std::string{catalog_queue}};
  if (at.mapped || holds_dead_letters(at.destination) ||
      !broker_.look(name).front().value_or(queue_figures{}).down)
    return false;
  auto& over = broker_.outlet();
  over.publish(at.group_source(), empty_probe(), {}, std::array{text_field(probe_header, "1")});
  return over.confirms().back() == fate::taken;
}

/// Nothing is returned when a wait ends, so a queue must be in place before it begins.
void sender::prepare_delay(parcel& delayed) {
  const auto& at = delayed.way->at;
  broker_.now_and_then("due " + at.destination, [&] {
    bool has_plain = broker_.look(at.queue).has_value();
    if (!has_plain && !goes_past_catalog(at)) {
      catalog known{broker_};
      has_plain = holds_dead_letters(at.destination) ||
                  known.names(catalog::kind::group, at.destination).empty();
      if (has_plain && at.mapped && !at.queue_is_given)
        throw usage_error{nothing_bound(at)};
      if (has_plain)
        start_plain_queue(broker_, names_, known, at, *delayed.body->due_at());
      delayed.is_first = has_plain;
    }
    // Someone else may have made it.
    if (has_plain && !at.mapped)
      bind_for_waits(broker_, at.queue, at.destination);
  });
}

void sender::send_segment(std::span<parcel> segment) {
  if (segment.empty())
    return;
  try {
    for (auto& next : segment) {
      try {
        if (next.way->is == route::purpose::delayed && !next.over)
          prepare_delay(next);
      } catch (const usage_error& cause) {
        refuse(next, cause.what());
      }
    }
    send_on_all_lanes(segment);
    for (auto next = segment.begin(); next != segment.end(); ++next) {
      if (next->over)
        continue;
      find_a_home(*next);
      // Those after it that found none have one now.
      const auto* const way = next->way;
      if (way->lanes[plain].is != lane::state::live && way->lanes[groups].is != lane::state::live)
        continue;
      for (auto& later : std::span{next, segment.end()})
        if (later.way == way && !later.over && way->is == route::purpose::ordinary)
          later.tried[plain] = later.tried[groups] = false;
      if (way->is == route::purpose::ordinary)
        send_on_all_lanes({next, segment.end()});
    }
  } catch (const refused& cause) {
    auto& first = segment.front();
    const bool lacks_exchange =
        cause.code() == AMQP_NOT_FOUND && std::ranges::any_of(segment, [&](const parcel& next) {
          const auto& name = next.way->lanes[plain].to.exchange;
          return cause.mentions(fmt::format("no exchange '{}'", name));
        });
    if (!lacks_exchange && cause.code() != AMQP_PRECONDITION_FAILED)
      throw;
    if (segment.size() > 1)
      for (auto& next : segment)
        send_segment({&next, 1});
    else if (lacks_exchange && first.way->is == route::purpose::reply)
      first.over = true;
    else
      refuse(first, fmt::format("{}; {}", cause.what(),
                                lacks_exchange ? "declare it, or map the destination to another"
                                               : "send less, or raise its max_message_size"));
  }
}

void sender::send_on_all_lanes(std::span<parcel> segment) {
  // Each try leaves a copy in the queues beside the one that declines.
  constexpr backoff pauses{.first = 50ms, .most = 2s};
  ++segments_;
  for (int declined = 0;;) {
    outlet_ = &broker_.outlet();
    posts_.clear();
    for (auto& next : segment)
      for (std::size_t index = 0; index < lane_count; ++index)
        if (next.way->lanes[index].is == lane::state::live && !next.tried[index])
          put(next, index);
    // Last, so that groups which take over a plain queue get all that reached it after them.
    for (auto& next : segment)
      for (std::size_t index = 0; index < lane_count; ++index)
        probe(next, index);
    if (posts_.empty())
      return;
    if (take_fates())
      continue;
    const auto left = broker_.deadline() - steady_now();
    if (left < 250ms)
      throw unavailable{"RabbitMQ declined a message, as it does for a queue that is full or has "
                        "lost its quorum; read the queue down, or check its nodes"};
    std::this_thread::sleep_for(
        std::min<instant::duration>(pauses.after(++declined), left - 200ms));
  }
}

void sender::probe(parcel& first, std::size_t index) {
  auto& [to, state, probed_in] = first.way->lanes[index];
  if (state == lane::state::absent || state == lane::state::live || first.tried[index] ||
      std::exchange(probed_in, segments_) == segments_)
    return;
  // Where the message would only travel there and back, ask more cheaply.
  const bool costly = state == lane::state::dormant && first.body->payload().size() > largest_probe;
  if (index == plain && costly && to.exchange.empty() && !broker_.look(to.key))
    return;
  put(first, index, index == watchers || (index == groups && costly));
}

void sender::put(parcel& next, std::size_t index, bool is_empty) {
  const auto& to = next.way->lanes[index].to;
  const auto mark = text_field(is_empty ? probe_header : first_header, "1");
  const std::span steering{&mark, is_empty || next.is_first ? 1U : 0U};
  // Dead letters and replays are ours to read, and must go somewhere whatever their headers.
  if (next.way->is != route::purpose::replay && !holds_dead_letters(next.way->at.destination) &&
      !outlet_->has_room_for(*next.body))
    return refuse(next, "the key and headers do not fit in one of RabbitMQ's frames; move data to "
                        "the payload, or raise its frame_max");
  if (next.way->is == route::purpose::delayed)
    publish_later(broker_, *outlet_, *next.body->due_at() - wall_now(), to, *next.body, {},
                  steering);
  else
    outlet_->publish(to, is_empty ? empty_probe() : *next.body, {}, steering);
  posts_.push_back({&next, index, is_empty});
}

/// A classic queue whose node is down returns messages as a missing one does, while the groups
/// beside it take them. Unbinding it from nothing fails only then, and otherwise logs no error.
void sender::check_not_down(const std::string& queue) {
  broker_.outlet().call(AMQP_QUEUE_UNBIND_METHOD,
                        amqp_queue_unbind_t{.queue = bytes_of(queue),
                                            .exchange = bytes_of(watchers_exchange),
                                            .routing_key = bytes_of("@")});
}

/// What the broker said of a plain queue, before any send is confirmed on the strength of it.
void sender::check_plain_lane(const route& way, fate found) {
  const auto state = way.lanes[plain].is;
  if (found == fate::unroutable && !way.at.mapped) {
    const auto ask = [&] { check_not_down(way.at.queue); };
    if (state == lane::state::dormant)
      broker_.now_and_then("up " + way.at.queue, ask);
    else
      ask();
  } else if (found == fate::taken && state != lane::state::live && names_.makes_quorum_queues()) {
    broker_.secure_quorum_queue(way.at.queue);
  }
}

/// False if some are to be tried again.
bool sender::take_fates() {
  const auto fates = outlet_->confirms();
  bool settled = true;
  // Any before these are of a try that was given up.
  auto result = fates.end() - std::ssize(posts_);
  for (const auto& [sent, index, is_empty] : posts_) {
    const auto found = *result++;
    auto& way = *sent->way;
    if (way.is == route::purpose::ordinary && index == plain)
      check_plain_lane(way, found);
    if (way.is == route::purpose::ordinary)
      way.lanes[index].is = found == fate::unroutable ? lane::state::dormant : lane::state::live;
    settled = settled && found != fate::declined;
    if (is_empty || found == fate::declined)
      continue;
    sent->tried[index] = true;
    largest_taken_ = std::max(largest_taken_, sent->body->payload().size());
    const bool keeps =
        index == plain || (index == groups && !holds_dead_letters(way.at.destination));
    sent->over = sent->over || (found == fate::taken && keeps);
  }
  return settled;
}

void sender::find_a_home(parcel& stray) {
  auto& way = *stray.way;
  const auto& at = way.at;
  if (way.is == route::purpose::reply) {
    stray.over = true;
    return;
  }
  if (way.is == route::purpose::replay) {
    stray.over = true;
    return refusals_.push_back(
        transports::missing_group(stray.publication, stray.index, *stray.body));
  }
  if (way.is == route::purpose::delayed)
    throw unavailable{"a queue for delays was deleted from RabbitMQ; it is being made again"};
  if (at.mapped && !at.queue_is_given)
    return refuse(stray, nothing_bound(at));

  const auto try_again = [&] {
    stray.tried[plain] = false;
    stray.tried[groups] = holds_dead_letters(at.destination) && stray.tried[groups];
    send_on_all_lanes({&stray, 1});
  };
  // With the catalog held, no group can appear between the last try and the making of the queue.
  catalog known{broker_};
  try_again();
  if (stray.over)
    return;
  if (!broker_.look(at.queue)) {
    start_plain_queue(broker_, names_, known, at);
    stray.is_first = true;
  }
  try_again();
  if (!stray.over && at.mapped)
    refuse(stray, nothing_bound(at));
  else if (!stray.over)
    throw unavailable{fmt::format("the RabbitMQ queue '{}' takes no messages; check that its node "
                                  "is up",
                                  at.queue)};
}

void sender::refuse(parcel& failed, std::string_view why) {
  failed.tried.fill(true);
  failed.over = true;
  refusals_.push_back({failed.publication, failed.index,
                       fmt::format("cannot send to '{}': {}", failed.body->destination(), why)});
}

} // namespace mailroom::amqp
