#include "command.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "io/progress.hpp"
#include "io/table.hpp"
#include "io/text.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

namespace mailroom::cli {
namespace {

constexpr std::size_t payload_shown = 32;

dead_letter_filter filter_from(const arguments& given) {
  return {.group = given.text("--group"), .id = given.text("--id")};
}

void check_found(const arguments& given, std::size_t count) {
  if (count == 0 && given.has("--id"))
    throw error{fmt::format(
        "'{0}' has no dead letter with the id '{1}'{2}; 'mailroom dlq list {0}' shows them all",
        given.operands.front(), given.text("--id"), given.has("--group") ? " in that group" : "")};
}

int list(const arguments& given) {
  const bool json = given.has("--json");
  table listed{{"ID", "GROUP", "PAYLOAD", "ERROR"}};
  std::size_t count = 0;
  app owner{given.settings()};
  owner.dead_letters(given.operands.front()).for_each(filter_from(given), [&](const message& dead) {
    ++count;
    if (json)
      return print(json_line(dead, std::nullopt));
    listed.add({std::string{dead.id()}, std::string{dead.header(group_header).value_or("")},
                printable(dead.payload(), payload_shown),
                std::string{dead.header(error_header).value_or("")}});
  });
  check_found(given, count);
  if (!json && count > 0)
    listed.flush();
  return exit_success;
}

using removal = decltype(&dead_letters::replay);

int remove(const arguments& given, removal action, const std::string& label) {
  app owner{given.settings()};
  const auto count = [&] {
    progress shown{label};
    return (owner.dead_letters(given.operands.front()).*
            action)(filter_from(given), [&](std::size_t so_far) { shown.show(so_far); });
  }();
  check_found(given, count);
  print(given.has("--json") ? fmt::format("{{\"{}\":{}}}\n", label, count)
                            : fmt::format("{}\n", count));
  return exit_success;
}

command dlq_command(const std::string& action, std::string summary, std::string json_help,
                    int (*run)(const arguments&)) {
  return {
      .name = "dlq " + action,
      .summary = std::move(summary),
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "Only those that this group failed"},
                  {"--id", "ID", "Only those with this id; it is a failure if there is none"},
                  {"--json", "", std::move(json_help)}},
      .example = {"mailroom send orders 'two teas'",
                  "mailroom work orders --group kitchen --idle 200ms -- sh -c 'exit 65'",
                  "mailroom dlq " + action + " orders --group kitchen"},
      .run = run,
  };
}

} // namespace

command dlq_list_command() {
  return dlq_command("list", "Show a destination's dead letters, oldest first",
                     "Print each whole, as an object a line", list);
}

command dlq_replay_command() {
  return dlq_command("replay", "Give dead letters back to the group that failed them",
                     "Print the count as an object", [](const arguments& given) {
                       return remove(given, &dead_letters::replay, "replayed");
                     });
}

command dlq_purge_command() {
  return dlq_command(
      "purge", "Delete dead letters", "Print the count as an object",
      [](const arguments& given) { return remove(given, &dead_letters::purge, "purged"); });
}

} // namespace mailroom::cli
