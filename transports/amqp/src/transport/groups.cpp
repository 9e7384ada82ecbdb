#include "transport/groups.hpp"

#include "transport/inheritance.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::amqp {
namespace {

using kind = catalog::kind;
using transports::group_spec;

/// The plain queue of dead letters is their store, which no listener may empty.
bool is_plain_reader(const group_spec& group) {
  return group.unnamed && !holds_dead_letters(group.destination);
}

std::string usual_queue(const place& at, const group_spec& group) {
  return is_plain_reader(group) ? at.queue : queue_of(at.destination, group.name);
}

void check_start(const group_spec& group) {
  if (group.from != timestamp::min() && group.from < wall_now())
    throw usage_error{fmt::format("RabbitMQ keeps no finished messages, so the group '{}' cannot "
                                  "start `from` a time; start it from the earliest or the latest",
                                  group.name)};
}

/// All are of one destination.
void declare_at(client& broker, const layout& names, catalog& known, const place& at,
                const std::vector<const group_spec*>& groups) {
  const auto& destination = at.destination;
  std::set<std::string> readers;
  for (const auto* next : groups)
    if (is_plain_reader(*next))
      readers.insert(next->name);

  std::set<std::string> named;
  std::set<std::string> heirs;
  for (const auto* next : groups) {
    // As on any back end, naming an application is naming the group of its unnamed listeners.
    const bool is_listed = known.has(kind::group, destination, next->name);
    if (!is_listed && known.has(kind::reader, destination, next->name))
      readers.insert(next->name);
    if (is_plain_reader(*next) || (!is_listed && readers.contains(next->name)))
      continue;
    named.insert(next->name);
    if (next->from == timestamp::min() &&
        (!is_listed || !broker.look(queue_of(destination, next->name))))
      heirs.insert(next->name);
  }

  name_heirs(broker, known, at, heirs, !readers.empty());
  for (const auto& name : readers)
    known.add(kind::reader, destination, name);
  for (const auto& name : named)
    known.add(kind::group, destination, name);
  known.commit();

  // A reader waits for a queue that is down.
  if (!readers.empty() && !broker.look({&at.queue, 1}).front())
    start_plain_queue(broker, names, known, at);
  hand_over(broker, known, at);
  for (const auto& name : named) {
    make_replicated_queue(broker, queue_of(destination, name));
    bind_group(broker, at, name);
  }
}

} // namespace

std::vector<std::string> declare_groups(client& broker, const layout& names,
                                        std::span<const group_spec> groups) {
  std::vector<std::string> queues(groups.size());
  std::map<std::string, std::vector<const group_spec*>> durable;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    const auto& next = groups[index];
    check_not_reserved(next.destination);
    check_start(next);
    if (next.temporary) {
      queues[index] = names.make_temporary_queue(broker, next);
    } else {
      queues[index] = usual_queue(names.of(next.destination), next);
      durable[next.destination].push_back(&next);
    }
  }
  if (durable.empty())
    return queues;

  std::optional<catalog> known;
  try {
    known.emplace(broker);
  } catch (const refused& cause) {
    // In a cluster its node may be down, which need not stop the groups that exist.
    if (cause.code() != AMQP_NOT_FOUND ||
        std::ranges::count(broker.look(queues), false, [](auto found) { return !!found; }) > 0)
      throw;
    return queues;
  }
  for (const auto& [destination, members] : durable) {
    const auto at = names.of(destination);
    declare_at(broker, names, *known, at, members);
    for (const auto* next : members)
      if (!is_plain_reader(*next))
        queues[next - groups.data()] = listed_queue(*known, at, next->name);
  }
  return queues;
}

std::string listed_queue(const catalog& known, const place& at, const std::string& group) {
  if (known.has(kind::group, at.destination, group))
    return queue_of(at.destination, group);
  return known.has(kind::reader, at.destination, group) ? at.queue : "";
}

void start_plain_queue(client& broker, const layout& names, catalog& known, const place& at,
                       timestamp first_due) {
  const auto due = std::to_string(first_due.time_since_epoch().count());
  for (const auto& old : known.names(kind::queue, at.destination))
    if (old != due)
      known.remove(kind::queue, at.destination, old);
  known.add(kind::queue, at.destination, due);
  known.commit();
  names.make_plain_queue(broker, at);
}

bool forget_group(client& broker, const layout& names, const std::string& destination,
                  const std::string& group) {
  const bool takes_replies = is_reply_channel(destination);
  const auto own = takes_replies ? destination : queue_of(destination, group);
  const bool had_queue = broker.look(own).has_value();
  if (had_queue)
    broker.delete_queue(own);
  if (takes_replies)
    return had_queue;

  catalog known{broker};
  const auto at = names.of(destination);
  const bool was_listed = !listed_queue(known, at, group).empty();
  if (known.has(kind::group, destination, group)) {
    known.remove(kind::group, destination, group);
    known.remove(kind::heir, destination, group);
  } else if (was_listed) {
    // The plain queue may be another application's too, and is kept on any sign of that.
    const auto plain = broker.look(at.queue);
    if (known.names(kind::reader, destination).size() == 1 && is_ours(known, at) && plain &&
        plain->consumers == 0)
      end_plain_queue(broker, known, at);
    known.remove(kind::reader, destination, group);
  }
  known.commit();
  return had_queue || was_listed;
}

std::vector<destination_status> inspect_groups(client& broker, const layout& names,
                                               const std::string& only) {
  catalog known{broker};
  known.close();

  std::vector<destination_status> all;
  std::map<std::string, std::optional<queue_figures>> figures;
  std::vector<place> places;
  for (const auto& destination : only.empty() ? known.destinations() : std::set{only}) {
    const auto& at = places.emplace_back(names.of(destination));
    auto groups = known.names(kind::group, destination);
    groups.merge(known.names(kind::reader, destination));
    // The broker logs an error for each queue that is missing, so few are asked for on spec.
    if (!only.empty() || !known.names(kind::queue, destination).empty())
      figures.try_emplace(at.queue);
    auto& status = all.emplace_back(destination_status{destination});
    for (const auto& name : groups) {
      status.groups.push_back({name});
      figures.try_emplace(listed_queue(known, at, name));
    }
  }

  std::vector<std::string> queues;
  queues.reserve(figures.size());
  for (const auto& [queue, unknown] : figures)
    queues.push_back(queue);
  const auto found = broker.look(queues);
  for (std::size_t index = 0; index < queues.size(); ++index)
    figures[queues[index]] = found[index];

  std::vector<destination_status> existing;
  for (std::size_t index = 0; index < all.size(); ++index) {
    auto& status = all[index];
    const auto queue_read_by = [&](const group_status& group) {
      return figures[listed_queue(known, places[index], group.name)];
    };
    const auto size_of = [](const std::optional<queue_figures>& queue) {
      return queue && queue->down ? std::nullopt : std::optional{queue ? queue->messages : 0};
    };
    std::erase_if(status.groups, std::not_fn(queue_read_by));
    for (auto& group : status.groups)
      group.ready = size_of(queue_read_by(group));
    const auto& plain = figures[places[index].queue];
    status.kept = size_of(plain);
    if (plain || !status.groups.empty())
      existing.push_back(std::move(status));
  }
  return existing;
}

} // namespace mailroom::amqp
