#include "command.hpp"
#include "io/output.hpp"
#include "io/table.hpp"

namespace mailroom::cli {
namespace {

int config(const arguments& given) {
  const auto configured = given.settings();
  if (!given.operands.empty()) {
    print(configured.describe(given.operands.front()).value + "\n");
    return exit_success;
  }
  table listed{{"SETTING", "VALUE", "FROM"}};
  for (const auto& [name, value, origin] : configured.describe())
    listed.add({name, value, origin});
  listed.flush();
  return exit_success;
}

} // namespace

command config_command() {
  return {
      .name = "config",
      .summary = "Show each setting and where it came from, with secrets hidden",
      .operands = {"[NAME]"},
      .notes = "With NAME, only that setting's value is printed.",
      .example = {"mailroom config", "mailroom config mailroom.messaging.lease"},
      .run = config,
  };
}

} // namespace mailroom::cli
