#include "command.hpp"
#include "io/output.hpp"
#include "io/table.hpp"
#include "io/text.hpp"

#include <mailroom/app.hpp>
#include <mailroom/status_report.hpp>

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
  const auto report = read_status(inspected);
  const auto& [outbox, spool] = report.unsent;
  const bool outbox_waits = outbox && outbox->depth > 0;
  // Also in an outage, since a spool is deepest then.
  if (!given.has("--json")) {
    if (outbox_waits)
      print_unsent("outbox", *outbox);
    if (spool)
      print_unsent("spool", *spool);
    if (!report.outage)
      print_table(report.destinations);
  } else if (!report.outage || outbox_waits || spool) {
    print(status_json(report));
  }
  if (report.outage)
    std::rethrow_exception(report.outage);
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
