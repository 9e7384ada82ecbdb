#include "command.hpp"
#include "consumer.hpp"
#include "work/worker.hpp"

namespace mailroom::cli {
namespace {

int work(const arguments& given) {
  const auto how = listening_from(given);
  const auto options = how.for_command();
  const auto configured = given.settings();
  const auto from = given.sources();
  auto command = find_program(given.program);
  start_warden();
  consumer source{given, configured};
  const auto shared = std::make_shared<worker>(
      std::move(command), environment{configured, from.file || !from.flags.empty()}, how,
      configured);
  const int status = source.run(options, [shared](const message& received, delivery& current) {
    current.reply(shared->handle(received, current, awaits_reply(received)).value_or(""));
    return true;
  });
  shared->close();
  return status;
}

} // namespace

command work_command() {
  auto options = listener_flags();
  options.push_back(consumer::idle_option());
  return {
      .name = "work",
      .summary = "Handle each message with a command",
      .operands = {"DEST"},
      .runs_program = true,
      .options = std::move(options),
      .notes =
          "COMMAND is run with no shell. It gets the payload on standard input, and\n"
          "MAILROOM_MESSAGE_ID, _KEY, _ATTEMPT, _DESTINATION and _HEADERS (JSON) in its\n"
          "environment. Exit 0 acknowledges the message, 65 sends it to the dead letters,\n"
          "and anything else retries it. Output is the reply to a request, and otherwise\n"
          "passes through, one message's at a time.\n\n"
          "With --stream, COMMAND stays up. It reads a JSON object a line, as 'listen --json'\n"
          "prints them, and answers each with a line such as\n"
          R"({"id": ID, "outcome": "done"|"retry"|"reject", "error": TEXT, "reply": REPLY})",
      .example = {"seq 3 | mailroom send numbers --lines",
                  "mailroom work numbers --idle 500ms -- sh -c 'echo got $(cat)'"},
      .run = work,
  };
}

} // namespace mailroom::cli
