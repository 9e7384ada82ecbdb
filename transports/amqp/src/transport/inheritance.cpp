#include "transport/inheritance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace mailroom::amqp {
namespace {

using kind = catalog::kind;

const std::string plain_heir = "@";

// Other senders' messages can get in before the one whose sender made the queue.
constexpr std::int64_t first_among = 2000;

bool first_is_not_due(const catalog& known, const place& at) {
  return std::ranges::any_of(known.names(kind::queue, at.destination), [](const std::string& due) {
    std::int64_t time = 0;
    std::from_chars(due.data(), due.data() + due.size(), time);
    return timestamp{duration{time}} > wall_now();
  });
}

/// A reader that is down leaves one trace: the first message is gone.
bool still_has_first(client& broker, const place& at) {
  auto peek = broker.open(client::role::reading);
  std::int64_t seen = 0;
  bool found = false;
  while (!found && seen < first_among) {
    const auto page = peek->get(at.queue);
    if (page.empty())
      break;
    found = std::ranges::any_of(page, &arrival::is_first);
    seen += std::ssize(page);
  }
  broker.put_back(std::move(peek), at.queue, seen);
  return found;
}

/// A quorum queue counts our own gets as consumers for a moment longer.
bool is_unread(client& broker, const place& at) {
  using namespace std::chrono_literals;
  auto plain = broker.look(at.queue);
  for (int tries = 0; plain && plain->consumers > 0 && tries < 100; ++tries) {
    std::this_thread::sleep_for(5ms);
    plain = broker.look(at.queue);
  }
  return plain && plain->consumers == 0;
}

/// Moves as many messages as are there now.
void move(client& broker, const std::string& from, const std::vector<std::string>& to) {
  // A page that the deadline cut short would be moved twice.
  const auto stop_at = broker.deadline() - (broker.deadline() - steady_now()) / 4;
  const auto source = broker.open(client::role::reading);
  // The count can leave out what is being given back, but not after the queue has served a get.
  const auto found = broker.look(from);
  for (auto left = found ? std::max<std::int64_t>(found->messages, 1) : 0; left > 0;) {
    if (steady_now() > stop_at)
      throw unavailable{fmt::format("{} messages in the RabbitMQ queue '{}' have yet to pass to "
                                    "its new groups; declare them again to go on",
                                    left, from)};
    const auto page = source->get(from, static_cast<std::size_t>(left));
    if (page.empty())
      break;
    auto& outlet = broker.outlet();
    for (const auto& queue : to)
      for (const target next_queue{"", queue}; const auto& next : page)
        outlet.publish(next_queue, next.leased.body, next.leased.history);
    if (std::ranges::count(outlet.confirms(), fate::taken) != std::ssize(page) * std::ssize(to))
      throw unavailable{fmt::format("the messages in the RabbitMQ queue '{}' cannot all pass to "
                                    "its new groups; check for a policy that limits their queues",
                                    from)};
    source->acknowledge(page.back().tag, true);
    left -= std::ssize(page);
  }
  source->catch_up();
}

} // namespace

bool is_ours(const catalog& known, const place& at) {
  return !at.queue_is_given && !known.names(kind::queue, at.destination).empty();
}

void end_plain_queue(client& broker, catalog& known, const place& at) {
  broker.delete_queue(at.queue);
  for (const auto& due : known.names(kind::queue, at.destination))
    known.remove(kind::queue, at.destination, due);
}

void name_heirs(client& broker, catalog& known, const place& at,
                const std::set<std::string>& new_groups, bool with_plain_reader) {
  const bool dead = holds_dead_letters(at.destination);
  if (new_groups.empty() ||
      (!dead && (!is_ours(known, at) || !known.names(kind::reader, at.destination).empty())))
    return;
  const auto plain = broker.look(at.queue);
  if (!plain || (dead ? plain->messages == 0
                      : plain->consumers > 0 ||
                            !(first_is_not_due(known, at) || still_has_first(broker, at))))
    return;
  if (dead || with_plain_reader)
    known.add(kind::heir, at.destination, plain_heir);
  for (const auto& name : new_groups)
    known.add(kind::heir, at.destination, name);
}

void hand_over(client& broker, catalog& known, const place& at) {
  auto heirs = known.names(kind::heir, at.destination);
  const bool stays = heirs.erase(plain_heir) > 0;
  // What is to stay goes round through this, since a copy could not be taken up where it stopped.
  const auto aside = queue_of(at.destination, "@aside");

  if (!heirs.empty()) {
    std::vector<std::string> queues;
    queues.reserve(heirs.size() + 1);
    for (const auto& name : heirs)
      queues.push_back(queue_of(at.destination, name));
    if (stays)
      queues.push_back(aside);
    for (const auto& queue : queues)
      make_replicated_queue(broker, queue);

    // Unbound queues get each message once and in order, so the second pass is for what was sent
    // during the first. What is sent in the last moment may come both ways.
    move(broker, at.queue, queues);
    move(broker, at.queue, queues);
    for (const auto& name : heirs)
      bind_group(broker, at, name);
    if (!stays && is_unread(broker, at)) {
      move(broker, at.queue, queues);
      if (known.names(kind::reader, at.destination).empty())
        end_plain_queue(broker, known, at);
    }
    for (const auto& name : heirs)
      known.remove(kind::heir, at.destination, name);
    known.commit();
  }
  if (stays) {
    move(broker, aside, {at.queue});
    broker.delete_queue(aside);
    known.remove(kind::heir, at.destination, plain_heir);
    known.commit();
  }
}

} // namespace mailroom::amqp
