#include "command.hpp"
#include "io/output.hpp"
#include "rfc3339.hpp"

#include <mailroom/error.hpp>
#include <mailroom/schedule.hpp>

#include <fmt/core.h>

namespace mailroom::cli {
namespace {

int print_firings(const arguments& given) {
  const cron expression{given.operands.front(), given.text("--zone")};
  auto time = given.has("--from") ? parse_rfc3339(given.text("--from")) : wall_now();
  if (!time)
    throw usage_error{fmt::format("--from takes a time with its zone, such as "
                                  "2030-01-31T09:00:00Z, not '{}'",
                                  given.text("--from"))};
  std::string lines;
  for (auto left = given.integer("--count", 1, 100'000).value_or(5); left > 0; --left) {
    time = expression.next(*time);
    lines += expression.format(*time) + "\n";
  }
  print(lines);
  return exit_success;
}

} // namespace

command cron_command() {
  return {
      .name = "cron",
      .summary = "Print the next firings of a cron expression",
      .operands = {"EXPRESSION"},
      .options = {{"--zone", "ZONE", "Such as Europe/Paris; the default is UTC"},
                  {"--from", "TIME", "Begin after this RFC 3339 time; the default is now"},
                  {"--count", "N", "The default is 5"}},
      .notes = "EXPRESSION has five fields, or six with the seconds first. Put it in quotes.",
      .example = {"mailroom cron '30 2 * * MON-FRI' --zone Europe/Paris --count 3"},
      .run = print_firings,
  };
}

} // namespace mailroom::cli
