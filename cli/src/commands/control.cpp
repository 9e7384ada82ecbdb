#include "command.hpp"
#include "io/output.hpp"
#include "io/text.hpp"

#include <mailroom/app.hpp>
#include <mailroom/fleet.hpp>
#include <mailroom/local_apps.hpp>

#include <fmt/format.h>

namespace mailroom::cli {
namespace {

bool is_named(const arguments& given, const std::string& destination, const std::string& group) {
  return destination == given.operands.front() &&
         (!given.has("--group") || group == given.text("--group"));
}

int pause_groups(const arguments& given) {
  app operator_app{given.settings()};
  const fleet everyone{operator_app};
  bool found = false;
  for (const auto& destination : operator_app.status()) {
    for (const auto& group : destination.groups) {
      if (!is_named(given, destination.name, group.name))
        continue;
      everyone.pause(destination.name, group.name);
      print(fmt::format("{}/{} is paused\n", destination.name, group.name));
      found = true;
    }
  }
  // A misspelt name must not pass for a pause.
  if (!found)
    throw error{fmt::format(
        "'{}' has no group{}; 'mailroom status' lists the groups, and 'declare' makes one",
        given.operands.front(),
        given.has("--group") ? fmt::format(" '{}'", given.text("--group")) : "")};
  return exit_success;
}

int resume_groups(const arguments& given) {
  app operator_app{given.settings()};
  const fleet everyone{operator_app};
  bool found = false;
  for (const auto& [destination, group, since] : everyone.paused()) {
    if (!is_named(given, destination, group))
      continue;
    everyone.resume(destination, group);
    print(fmt::format("{}/{} is resumed\n", destination, group));
    found = true;
  }
  if (!found)
    print("nothing of that name is paused\n");
  return exit_success;
}

std::string title_of(const local_app& running) {
  return printable(fmt::format("{} ({}{}{})", running.pid, running.application,
                               running.destination.empty() ? "" : " on ", running.destination));
}

std::string titles_of(const std::vector<local_app>& running) {
  std::string all;
  for (const auto& next : running)
    all += (all.empty() ? "" : ", ") + title_of(next);
  return all;
}

std::vector<local_app> apps_to_stop(const arguments& given) {
  if (given.has("--all") && !given.operands.empty())
    throw usage_error{"--all stops every process; leave out it or the name"};
  const auto running = local_apps(given.settings());
  if (running.empty() && !given.has("--all"))
    throw error{"no mailroom process of this user is running on this host"};

  auto chosen = running;
  if (!given.operands.empty()) {
    std::erase_if(chosen, [&name = given.operands.front()](const local_app& next) {
      return name != std::to_string(next.pid) && name != next.application;
    });
    if (chosen.empty())
      throw error{fmt::format("'{}' is not running; name one of {}", given.operands.front(),
                              titles_of(running))};
  } else if (!given.has("--all") && running.front().pid != running.back().pid) {
    throw usage_error{fmt::format("several processes are running: {}; give a pid, a name or --all",
                                  titles_of(running))};
  }
  return chosen;
}

int stop_apps(const arguments& given) {
  const auto timeout = given.time("--timeout");
  const auto chosen = apps_to_stop(given);
  const auto results = stop_local_apps(chosen, timeout ? steady_now() + *timeout : instant::max());
  int status = exit_success;
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    const auto title = title_of(chosen[index]);
    if (results[index] == stop_result::drained) {
      print(title + " has stopped\n");
      continue;
    }
    status = exit_failure;
    print_error(title + (results[index] == stop_result::died
                             ? " ended before it had drained; what it held will come again"
                             : " is still draining; raise --timeout, or leave it out"));
  }
  return status;
}

} // namespace

command pause_command() {
  return {
      .name = "pause",
      .summary = "Have a group's listeners start no more handlers, in every process",
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "The default is each of the destination's groups"}},
      .notes = "It lasts until 'resume', and holds for processes that start later.",
      .example = {"mailroom declare orders --group audit", "mailroom pause orders --group audit"},
      .run = pause_groups,
  };
}

command resume_command() {
  return {
      .name = "resume",
      .summary = "End the pause of a group",
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "The default is each of the destination's groups"}},
      .example = {"mailroom resume orders --group audit"},
      .run = resume_groups,
  };
}

command stop_command() {
  return {
      .name = "stop",
      .summary = "Drain a process on this host, and wait for that",
      .operands = {"[PID|NAME]"},
      .options = {{"--all", "", "Stop every process of this user"},
                  {"--timeout", "DURATION", "Give up waiting after this long"}},
      .notes = "NAME is a mailroom.application.name. If only one process runs, it needs no name.",
      .example = {"mailroom stop --all"},
      .run = stop_apps,
  };
}

} // namespace mailroom::cli
