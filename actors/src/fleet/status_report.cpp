#include <mailroom/status_report.hpp>

#include "operations/figures.hpp"

#include <mailroom/app.hpp>
#include <mailroom/log.hpp>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <algorithm>

namespace mailroom {
namespace {

namespace json = boost::json;

json::object object_of(const group_status& group, bool paused) {
  return {
      {"name", detail::readable(group.name)},         {"ready", detail::figure(group.ready)},
      {"in_flight", detail::figure(group.in_flight)}, {"waiting", detail::figure(group.waiting)},
      {"oldest_ms", detail::figure(group.oldest)},    {"expired", detail::figure(group.expired)},
      {"lost", detail::figure(group.lost)},           {"paused", paused}};
}

} // namespace

bool status_report::is_paused(std::string_view destination, std::string_view group) const {
  return std::ranges::any_of(paused, [&](const paused_group& each) {
    return each.destination == destination && each.group == group;
  });
}

status_report read_status(app& inspected) {
  status_report report{.unsent = inspected.unsent()};
  try {
    report.destinations = inspected.status();
  } catch (const unavailable&) {
    report.outage = std::current_exception();
    return report;
  }
  try {
    report.paused = fleet{inspected}.paused();
  } catch (const unavailable& failure) {
    log::warn(std::string{"cannot tell which groups are paused: "} + failure.what());
  }
  return report;
}

std::string status_json(const status_report& report) {
  json::array listed;
  for (const auto& destination : report.destinations) {
    json::array groups;
    for (const auto& group : destination.groups)
      groups.push_back(object_of(group, report.is_paused(destination.name, group.name)));
    listed.push_back(json::object{{"name", detail::readable(destination.name)},
                                  {"kept", detail::figure(destination.kept)},
                                  {"dead", detail::figure(destination.dead)},
                                  {"groups", std::move(groups)}});
  }
  json::object line;
  line["destinations"] = report.outage ? json::value(nullptr) : json::value(std::move(listed));
  for (const auto& [name, figures] :
       {std::pair{"outbox", report.unsent.outbox}, {"spool", report.unsent.spool}})
    line[name] =
        figures ? json::value{{"depth", figures->depth}, {"oldest_ms", figures->oldest.count()}}
                : json::value(nullptr);
  return json::serialize(line) + '\n';
}

} // namespace mailroom
