#include <mailroom/status_report.hpp>

#include <mailroom/app.hpp>
#include <mailroom/log.hpp>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/nowide/utf/convert.hpp>

#include <algorithm>

namespace mailroom {
namespace {

namespace json = boost::json;

/// Other clients of a broker may have chosen the name.
std::string name_as_utf8(const std::string& name) {
  return boost::nowide::utf::convert_string<char>(name.data(), name.data() + name.size());
}

json::value or_null(std::optional<std::int64_t> figure) {
  return figure ? json::value(*figure) : json::value();
}

json::object object_of(const group_status& group, bool paused) {
  return {{"name", name_as_utf8(group.name)},
          {"ready", or_null(group.ready)},
          {"in_flight", or_null(group.in_flight)},
          {"waiting", or_null(group.waiting)},
          {"oldest_ms", group.oldest ? json::value(group.oldest->count()) : json::value()},
          {"expired", or_null(group.expired)},
          {"lost", or_null(group.lost)},
          {"paused", paused}};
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
    listed.push_back(json::object{{"name", name_as_utf8(destination.name)},
                                  {"kept", or_null(destination.kept)},
                                  {"dead", or_null(destination.dead)},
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
