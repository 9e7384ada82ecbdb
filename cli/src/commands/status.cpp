#include "activity.hpp"
#include "command.hpp"
#include "io/output.hpp"
#include "io/table.hpp"
#include "io/text.hpp"

#include <mailroom/app.hpp>
#include <mailroom/status_report.hpp>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <thread>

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

void print_unsent(const unsent_status& unsent) {
  const auto line = [](std::string_view name, const outbox_status& figures) {
    print(fmt::format("{}: {} unsent, oldest {}\n\n", name, figures.depth, age(figures.oldest)));
  };
  if (unsent.outbox && unsent.outbox->depth > 0)
    line("outbox", *unsent.outbox);
  if (unsent.spool)
    line("spool", *unsent.spool);
}

std::string time_since(timestamp then) {
  return age(std::max(wall_now() - then, duration{1}));
}

void print_remarks(const status_report& report) {
  for (const auto& [destination, group, since] : report.paused)
    print(fmt::format("\n{}/{}: paused for {}\n", printable(destination), printable(group),
                      time_since(since)));
  for (const auto& destination : report.destinations)
    for (const auto& group : destination.groups)
      if (group.lost > 0)
        print(fmt::format("\n{}/{}: {} lost, dropped unread by the broker's own retention\n",
                          printable(destination.name), printable(group.name), *group.lost));
}

void print_table(const status_report& report) {
  table listed{{"DESTINATION", "KEPT", "DEAD", "GROUP", "READY", "IN FLIGHT", "WAITING", "EXPIRED",
                "OLDEST"}};
  for (const auto& [name, kept, dead, groups] : report.destinations) {
    if (groups.empty())
      listed.add({name, figure(kept), figure(dead), "-"});
    for (const auto& group : groups)
      listed.add({name, figure(kept), figure(dead), group.name, figure(group.ready),
                  figure(group.in_flight), figure(group.waiting), figure(group.expired),
                  age(group.oldest)});
  }
  listed.flush();
  print_remarks(report);
}

std::string rate_text(double per_second) {
  return fmt::format("{:.{}f}", per_second, per_second > 0 && per_second < 10 ? 1 : 0);
}

void print_activity(const status_report& report, const activity& seen) {
  table listed{{"DESTINATION", "SENT/S", "DEAD", "GROUP", "READY", "IN FLIGHT", "WAITING", "OLDEST",
                "HANDLED/S", "FAILED/S", "WORKERS"}};
  for (const auto& [name, kept, dead, groups] : report.destinations) {
    const auto sent = rate_text(seen.of(name).sent);
    if (groups.empty())
      listed.add({name, sent, figure(dead), "-"});
    for (const auto& group : groups) {
      const auto work = seen.of(name, group.name);
      listed.add({name, sent, figure(dead), group.name, figure(group.ready),
                  figure(group.in_flight), figure(group.waiting), age(group.oldest),
                  rate_text(work.handled), rate_text(work.failed),
                  report.is_paused(name, group.name) ? "paused" : std::to_string(work.workers)});
    }
  }
  listed.flush();
  print_remarks(report);
}

std::string state_of(const instance_report& instance) {
  for (const auto& part : instance.health.components)
    if (part.state != condition::up)
      return printable(fmt::format("{} is down: {}", part.path, part.cause), 100);
  return instance.phase == app_phase::starting  ? "starting"
         : instance.phase == app_phase::running ? "running"
                                                : "draining";
}

void print_instances(const std::vector<instance_report>& instances) {
  print("\n");
  table listed{{"APPLICATION", "HOST", "PID", "UP FOR", "STATE"}};
  for (const auto& next : instances)
    listed.add({next.application, next.host, std::to_string(next.pid), time_since(next.started),
                state_of(next)});
  listed.flush();
}

std::atomic<bool> watch_is_over = false;

/// The first signal lets it remove its reply channel, and a second ends it at once.
void end_watch_at_signal() {
  struct sigaction action {};
  action.sa_handler = [](int) { watch_is_over = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM})
    ::sigaction(signal, &action, nullptr);
}

void print_frame(app& inspected, const status_report& report, activity& seen) {
  auto instances = fleet{inspected}.instances();
  std::erase_if(instances, [&](const auto& next) { return next.id == inspected.instance_id(); });
  seen.update(instances);
  print(fmt::format("{}{:%F %T} UTC\n\n", standard_output().is_terminal() ? "\033[H\033[2J" : "",
                    fmt::gmtime(std::chrono::system_clock::to_time_t(wall_now()))));
  print_unsent(report.unsent);
  try {
    if (report.outage)
      std::rethrow_exception(report.outage);
    print_activity(report, seen);
  } catch (const unavailable& outage) {
    print(printable(outage.what()) + "\n");
  }
  print_instances(instances);
  print("\n");
}

int watch(const arguments& given) {
  using namespace std::chrono_literals;
  const auto interval = given.time("--interval").value_or(2s);
  if (interval < 100ms || interval > 24h)
    throw usage_error{"--interval must be from 100ms to 1d"};
  auto frames_left = given.integer("--count", 1, INT32_MAX).value_or(INT64_MAX);
  app inspected{given.settings()};
  end_watch_at_signal();
  for (activity seen; !watch_is_over;) {
    const auto report = read_status(inspected);
    if (given.has("--json"))
      print(status_json(report));
    else
      print_frame(inspected, report, seen);
    if (--frames_left == 0)
      break;
    for (const auto due = steady_now() + interval; !watch_is_over && steady_now() < due;)
      std::this_thread::sleep_until(std::min(due, steady_now() + 100ms));
  }
  return exit_success;
}

int status(const arguments& given) {
  if (given.has("--watch"))
    return watch(given);
  if (given.has("--interval") || given.has("--count"))
    throw usage_error{"--interval and --count go only with --watch"};
  app inspected{given.settings()};
  const auto report = read_status(inspected);
  const auto& [outbox, spool] = report.unsent;
  // Also in an outage, since a spool is deepest then.
  if (!given.has("--json")) {
    print_unsent(report.unsent);
    if (!report.outage)
      print_table(report);
  } else if (!report.outage || spool || (outbox && outbox->depth > 0)) {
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
      .options = {{"--json", "", "Print one JSON object"},
                  {"--watch", "", "Keep showing it, with rates and the running processes"},
                  {"--interval", "DURATION", "Between two looks of --watch; the default is 2s"},
                  {"--count", "N", "Exit after this many looks"}},
      .example = {"mailroom send orders 'two teas'", "mailroom status"},
      .run = status,
  };
}

} // namespace mailroom::cli
