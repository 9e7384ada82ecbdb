#include "command.hpp"
#include "io/output.hpp"

#include <mailroom/app.hpp>

namespace mailroom::cli {
namespace {

int migrate(const arguments& given) {
  app owner{given.settings()};
  if (!given.has("--sql"))
    print(owner.migrate() + "\n");
  else if (const auto script = owner.schema_script(); !script.empty())
    print(script);
  else
    print("-- this back end has no tables, so there is nothing to migrate\n");
  return exit_success;
}

} // namespace

command migrate_command() {
  return {
      .name = "migrate",
      .summary = "Create or upgrade the database's tables",
      .options = {{"--sql", "", "Print the script for an empty database, and connect to nothing"}},
      .notes = "Programs do this themselves when they connect, if their account may run DDL.",
      .example = {"mailroom migrate --url sqlite:orders.db", "mailroom migrate --sql"},
      .run = migrate,
  };
}

} // namespace mailroom::cli
