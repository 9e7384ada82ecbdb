#include "command.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "io/table.hpp"
#include "io/text.hpp"

#include <mailroom/app.hpp>

#include <fmt/format.h>

namespace mailroom::cli {
namespace {

constexpr const char* unknown = "?";

std::string figure(std::optional<std::int64_t> count) {
  return count ? std::to_string(*count) : unknown;
}

/// In the largest unit of which there are at least two.
std::string age(std::optional<duration> oldest) {
  using namespace std::chrono_literals;
  if (!oldest)
    return unknown;
  if (*oldest == duration::zero())
    return "-";
  for (const duration unit : std::initializer_list<duration>{24h, 1h, 1min, 1s})
    if (*oldest >= 2 * unit)
      return format_duration(*oldest / unit * unit);
  return format_duration(*oldest);
}

void print_table(const std::vector<destination_status>& destinations) {
  table listed{{"DESTINATION", "KEPT", "DEAD", "GROUP", "READY", "IN FLIGHT", "WAITING", "EXPIRED",
                "OLDEST"}};
  for (const auto& [name, kept, dead, groups] : destinations) {
    if (groups.empty())
      listed.add({name, figure(kept), figure(dead), "-"});
    for (const auto& group : groups)
      listed.add({name, figure(kept), figure(dead), group.name, figure(group.ready),
                  figure(group.in_flight), figure(group.waiting), figure(group.expired),
                  age(group.oldest)});
  }
  listed.flush();
  for (const auto& destination : destinations)
    for (const auto& group : destination.groups)
      if (group.lost > 0)
        print(fmt::format("\n{}/{}: {} lost, dropped unread by the broker's own retention\n",
                          printable(destination.name), printable(group.name), *group.lost));
}

void print_unsent(std::string_view name, const outbox_status& figures) {
  print(fmt::format("{}: {} unsent, oldest {}\n\n", name, figures.depth, age(figures.oldest)));
}

int status(const arguments& given) {
  app inspected{given.settings()};
  const auto unsent = inspected.unsent();
  // First, since a spool is deepest when the broker is down.
  if (!given.has("--json")) {
    if (unsent.outbox && unsent.outbox->depth > 0)
      print_unsent("outbox", *unsent.outbox);
    if (unsent.spool)
      print_unsent("spool", *unsent.spool);
  }

  std::vector<destination_status> destinations;
  try {
    destinations = inspected.status();
  } catch (const unavailable&) {
    if (given.has("--json") && (unsent.spool || (unsent.outbox && unsent.outbox->depth > 0)))
      print(json_line(std::nullopt, unsent));
    throw;
  }
  if (given.has("--json"))
    print(json_line(destinations, unsent));
  else
    print_table(destinations);
  return exit_success;
}

} // namespace

command status_command() {
  return {
      .name = "status",
      .summary = "Show each destination, and how far behind its groups are",
      .options = {{"--json", "", "Print one JSON object"}},
      .example = {"mailroom send orders 'two teas'", "mailroom status"},
      .run = status,
  };
}

} // namespace mailroom::cli
