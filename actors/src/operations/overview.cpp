#include "operations/overview.hpp"

#include "operations/figures.hpp"

#include <set>

namespace mailroom::detail {
namespace {

namespace json = boost::json;

flow rates_of(const deployment_view& view, const flow_name& name) {
  const auto found = view.rates.find(name);
  return found != view.rates.end() ? found->second : flow{};
}

json::array destinations_json(const deployment_view& view) {
  std::map<flow_name, std::int64_t> workers;
  for (const auto& instance : view.instances)
    for (const auto& next : instance.listeners)
      workers[{next.destination, next.group}] += next.concurrency;
  std::set<flow_name> paused;
  for (const auto& next : view.status.paused)
    paused.emplace(next.destination, next.group);

  json::array all;
  for (const auto& destination : view.status.destinations) {
    json::array groups;
    for (const auto& group : destination.groups) {
      const flow_name name{destination.name, group.name};
      const auto rates = rates_of(view, name);
      groups.push_back(json::object{{"name", readable(group.name)},
                                    {"ready", figure(group.ready)},
                                    {"in_flight", figure(group.in_flight)},
                                    {"waiting", figure(group.waiting)},
                                    {"oldest_ms", figure(group.oldest)},
                                    {"paused", paused.contains(name)},
                                    {"listeners", workers[name]},
                                    {"handled_rate", figure(rates.handled)},
                                    {"failed_rate", figure(rates.failed)},
                                    {"handler_ms", figure(rates.mean_ms())},
                                    {"handler_p95_ms", figure(rates.quantile_ms(0.95))}});
    }
    all.push_back(json::object{{"name", readable(destination.name)},
                               {"dead", figure(destination.dead)},
                               {"sent_rate", figure(rates_of(view, {destination.name, ""}).sent)},
                               {"groups", std::move(groups)}});
  }
  return all;
}

json::object instance_json(const instance_report& instance) {
  json::array components;
  for (const auto& next : instance.health.components)
    components.push_back(json::object{{"path", readable(next.path)},
                                      {"state", name_of(next.state)},
                                      {"cause", readable(next.cause)},
                                      {"restarts", next.restarts}});
  json::array listeners;
  for (const auto& next : instance.listeners)
    listeners.push_back(json::object{{"destination", readable(next.destination)},
                                     {"group", readable(next.group)},
                                     {"concurrency", next.concurrency},
                                     {"paused", next.paused},
                                     {"running", next.running},
                                     {"handled", next.stats.handled},
                                     {"retried", next.stats.retried},
                                     {"dead", next.stats.dead}});
  json::array senders;
  for (const auto& next : instance.senders)
    senders.push_back(json::object{
        {"destination", readable(next.destination)}, {"sent", next.sent}, {"failed", next.failed}});
  constexpr std::array phases{"starting", "running", "draining"};
  return {{"id", readable(instance.id)},
          {"application", readable(instance.application)},
          {"host", readable(instance.host)},
          {"pid", instance.pid},
          {"version", readable(instance.version)},
          {"phase", phases.at(static_cast<std::size_t>(instance.phase))},
          {"started", figure(instance.started)},
          {"reported", figure(instance.reported)},
          {"up", instance.health.up()},
          {"components", std::move(components)},
          {"listeners", std::move(listeners)},
          {"senders", std::move(senders)}};
}

/// Each instance has its own spool, but an application's replicas share their outbox.
json::array unsent_json(const std::vector<instance_report>& instances) {
  json::array all;
  std::set<std::string_view> applications;
  for (const auto& instance : instances) {
    const auto add = [&](const char* kind, const outbox_status& figures) {
      all.push_back(json::object{{"kind", kind},
                                 {"instance", readable(instance.id)},
                                 {"application", readable(instance.application)},
                                 {"depth", figures.depth},
                                 {"oldest_ms", figure(figures.oldest)}});
    };
    if (instance.unsent.outbox && applications.insert(instance.application).second)
      add("outbox", *instance.unsent.outbox);
    if (instance.unsent.spool)
      add("spool", *instance.unsent.spool);
  }
  return all;
}

json::array schedules_json(const std::vector<instance_report>& instances) {
  std::map<std::pair<std::string, std::string>, schedule_report> merged;
  for (const auto& instance : instances)
    for (const auto& next : instance.schedules) {
      auto& known = merged.try_emplace({next.name, instance.application}, next).first->second;
      known.running = known.running || next.running;
      known.next = std::max(known.next, next.next);
      // Every replica knows when the last run was, but only one how it ended.
      if (next.last > known.last || (next.last == known.last && known.last_error.empty())) {
        known.last = next.last;
        known.last_error = next.last_error;
      }
    }
  json::array all;
  for (const auto& [name, known] : merged)
    all.push_back(json::object{{"name", readable(known.name)},
                               {"application", readable(name.second)},
                               {"timing", readable(known.timing)},
                               {"running", known.running},
                               {"last", figure(known.last)},
                               {"next", figure(known.next)},
                               {"last_error", readable(known.last_error)}});
  return all;
}

} // namespace

std::string overview_json(const deployment_view& view, const settings& configured) {
  json::array instances;
  for (const auto& next : view.instances)
    instances.push_back(instance_json(next));
  json::object all{{"served_by", readable(view.served_by)},
                   {"application", readable(configured.text("mailroom.application.name"))},
                   {"broker", readable(configured.address("mailroom.messaging.url").redacted)},
                   {"sampled", figure(view.sampled)},
                   {"error", text_or_null(view.error)}};
  all["destinations"] = destinations_json(view);
  all["instances"] = std::move(instances);
  all["unsent"] = unsent_json(view.instances);
  all["schedules"] = schedules_json(view.instances);
  return json::serialize(all) + '\n';
}

std::vector<history_point> history_points(const deployment_view& view) {
  const std::hash<std::string_view> hash;
  std::vector<history_point> points;
  for (const auto& destination : view.status.destinations)
    for (const auto& group : destination.groups) {
      const auto rates = rates_of(view, {destination.name, group.name});
      const auto backlog = group.ready.value_or(0) + group.in_flight.value_or(0);
      if (group.ready && backlog == 0 && rates.handled + rates.failed + rates.all_calls() <= 0)
        continue;
      points.push_back({hash(destination.name), hash(group.name),
                        group.ready ? static_cast<float>(backlog) : NAN,
                        group.oldest ? static_cast<float>(group.oldest->count()) : NAN,
                        static_cast<float>(rates.handled), static_cast<float>(rates.failed),
                        static_cast<float>(rates.handler_ms),
                        static_cast<float>(rates.all_calls())});
    }
  points.shrink_to_fit();
  return points;
}

} // namespace mailroom::detail
