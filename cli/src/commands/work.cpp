#include "command.hpp"
#include "consumer.hpp"
#include "work/worker.hpp"

namespace mailroom::cli {
namespace {

constexpr int most_at_once = 1024;

int work(const arguments& given) {
  const listen_options options{
      .group = given.text("--group"),
      .concurrency = static_cast<int>(given.integer("--concurrency", 1, most_at_once).value_or(1)),
      .ordered = given.has("--ordered"),
      .deduplicate = given.has("--deduplicate"),
  };
  const auto timeout = given.time("--timeout").value_or(unlimited);
  if (timeout <= duration::zero())
    throw usage_error{"--timeout must be above zero; leave it out for no limit"};
  const auto configured = given.settings();
  const auto shared = std::make_shared<worker>(find_program(given.program),
                                               environment{given.sources(), configured}, timeout);
  consumer source{given, configured};
  const int status = source.run(options, [shared](const message& received, delivery& current) {
    shared->handle(received, current);
    return true;
  });
  shared->close();
  return status;
}

} // namespace

command work_command() {
  return {
      .name = "work",
      .summary = "Run a command once for each message",
      .operands = {"DEST"},
      .runs_program = true,
      .options = {{"--group", "GROUP", "The default is mailroom.application.name"},
                  {"--concurrency", "N", "Run up to N commands at once; the default is 1"},
                  {"--ordered", "", "Keep each key's order across workers, crashes and retries"},
                  {"--deduplicate", "",
                   "Run the command once for each message id, however often it is sent"},
                  {"--timeout", "DURATION", "End a command that runs this long, as a failure"},
                  consumer::idle_option()},
      .notes = "COMMAND is run with no shell. It gets the payload on standard input, and\n"
               "MAILROOM_MESSAGE_ID, _KEY, _ATTEMPT, _DESTINATION and _HEADERS (JSON) in its\n"
               "environment. Exit 0 acknowledges the message, 65 sends it to the dead letters,\n"
               "and anything else retries it. Output passes through, one message's at a time.",
      .example = {"seq 3 | mailroom send numbers --lines",
                  "mailroom work numbers --idle 500ms -- sh -c 'echo got $(cat)'"},
      .run = work,
  };
}

} // namespace mailroom::cli
