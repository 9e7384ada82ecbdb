#include "command.hpp"
#include "rfc3339.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

namespace mailroom::cli {
namespace {

timestamp start_from(const std::string& text) {
  if (text.empty() || text == "earliest")
    return earliest;
  if (text == "latest")
    return latest;
  if (const auto time = parse_rfc3339(text))
    return *time;
  throw usage_error{fmt::format("--from takes earliest, latest, or a time with its zone, such as "
                                "2030-01-31T09:00:00Z, not '{}'",
                                text)};
}

int declare(const arguments& given) {
  const declare_options options{given.text("--group"), start_from(given.text("--from"))};
  app{given.settings()}.declare(given.operands.front(), options);
  return exit_success;
}

int forget(const arguments& given) {
  if (!given.has("--group"))
    throw usage_error{"forget needs --group; 'mailroom status' lists the groups"};
  const auto& destination = given.operands.front();
  const auto group = given.text("--group");
  if (!app{given.settings()}.forget(destination, group))
    throw error{fmt::format("'{}' has no group '{}'; 'mailroom status' lists the groups",
                            destination, group)};
  return exit_success;
}

} // namespace

command declare_command() {
  return {
      .name = "declare",
      .summary = "Create a group, so that messages are kept until it has finished them",
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "The default is mailroom.application.name"},
                  {"--from", "START", "earliest (the default), latest, or an RFC 3339 time"}},
      .notes = "A group that exists stays where it is.",
      .example = {"mailroom declare orders --group audit --from 2025-01-31T09:00:00Z"},
      .run = declare,
  };
}

command forget_command() {
  return {
      .name = "forget",
      .summary = "Drop a group and its backlog",
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "The group to drop; required"}},
      .notes = "Stop the group's listeners first, or they will declare it again.",
      .example = {"mailroom declare orders --group audit", "mailroom forget orders --group audit"},
      .run = forget,
  };
}

} // namespace mailroom::cli
