#include "command.hpp"
#include "io/output.hpp"
#include "topology/flow.hpp"
#include "topology/stage.hpp"
#include "work/process_tree.hpp"

#include <mailroom/log.hpp>

#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <csignal>

namespace mailroom::cli {
namespace {

std::atomic<bool> hung_up = false;

void hear_hangups() {
  struct sigaction action {};
  action.sa_handler = [](int) { hung_up = true; };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGHUP, &action, nullptr);
}

topology read(const arguments& given) {
  std::vector<std::string> only;
  if (const auto found = given.options.find("--only"); found != given.options.end())
    for (const auto& names : found->second) {
      std::vector<std::string> parts;
      boost::split(parts, names, [](char letter) { return letter == ','; });
      only.insert(only.end(), parts.begin(), parts.end());
    }
  return read_topology(given.operands.front(), given, only);
}

void check(const topology& plan) {
  check_components(plan);
  for (const auto& warning : plan.warnings)
    log::warn(warning);
}

void reload(stage& running, const arguments& given) {
  try {
    auto plan = read(given);
    check(plan);
    running.change_to(std::move(plan));
  } catch (const std::exception& cause) {
    log::configure(running.main_app().settings());
    log::error(fmt::format("the edit is refused, and the old topology runs on: {}", cause.what()));
  }
}

int run(const arguments& given) {
  if (given.has("--check")) {
    const auto plan = read(given);
    check(plan);
    print(draw_flow(plan));
    return exit_success;
  }
  hear_hangups();
  auto plan = read(given);
  start_warden();
  check(plan);
  stage running{std::move(plan)};
  running.prepare(!given.settings().text("mailroom.http.address").empty());

  // On a thread of their own, since they may wait for a broker or a drain, and signals must be
  // heard.
  std::future<void> change;
  bool opened = false;
  const int status = running.main_app().run([&] {
    if (!std::exchange(opened, true))
      change = std::async(std::launch::async, [&] { running.open(); });
    if (change.valid() && change.wait_for(duration::zero()) == std::future_status::ready)
      change.get();
    if (!change.valid() && hung_up.exchange(false))
      change = std::async(std::launch::async, [&] { reload(running, given); });
    return false;
  });
  if (change.valid())
    change.wait();
  return std::max(status, running.drain());
}

} // namespace

command run_command() {
  return {
      .name = "run",
      .summary = "Run the components of a topology file",
      .operands = {"TOPOLOGY.yaml"},
      .options = {{"--only", "NAME", "Run only this component; may be repeated", true},
                  {"--check", "", "Check the file and draw its flow, but run nothing"}},
      .notes = "SIGHUP applies an edited file, and restarts only the components that differ. The "
               "console, health and metrics are served at mailroom.http.address.",
      .example =
          {"echo 'components: {shout: {listen: said, command: [tr, a-z, A-Z], to: loud}}' > t.yaml",
           "mailroom run t.yaml --check"},
      .run = run,
  };
}

} // namespace mailroom::cli
