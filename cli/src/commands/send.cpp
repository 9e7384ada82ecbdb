#include "command.hpp"
#include "io/descriptor.hpp"
#include "io/input.hpp"
#include "io/output.hpp"
#include "line_sender.hpp"
#include "trace_variables.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

namespace mailroom::cli {
namespace {

void check_combination(const arguments& given) {
  const bool lines = given.has("--lines");
  if (lines && given.operands.size() > 1)
    throw usage_error{"--lines reads standard input; leave out PAYLOAD"};
  if (lines && given.has("--id"))
    throw usage_error{"--id names one message, and --lines sends many; leave out one of them"};
  if (!lines && given.has("--key-field"))
    throw usage_error{"--key-field needs --lines; for a single message use --key"};
  if (given.has("--key") && given.has("--key-field"))
    throw usage_error{"--key and --key-field both set the key; leave out one of them"};
}

send_options options_from(const arguments& given) {
  send_options options{
      .key = given.text("--key"),
      .id = given.text("--id"),
      .delay = given.time("--delay").value_or(duration::zero()),
      .priority = static_cast<int>(given.integer("--priority", 0, 9).value_or(0)),
      .expires = given.time("--expires"),
  };
  for (const auto& header : given.pairs("--header"))
    if (!options.headers.insert(header).second)
      throw usage_error{
          fmt::format("the header '{}' is given twice; a header has one value", header.first)};
  return options;
}

/// Refuses a bad name before any input is waited for. Returns the limit on a payload.
std::size_t prepare(app& sender, const arguments& given) {
  sender.send_batch(given.operands.front(), std::span<const std::string>{});
  return static_cast<std::size_t>(sender.settings().integer("mailroom.limits.payload"));
}

std::string payload_from(const arguments& given, std::size_t limit) {
  return given.operands.size() > 1 ? given.operands[1] : read_input(limit);
}

int send(const arguments& given) {
  check_combination(given);
  const auto options = options_from(given);
  const auto& destination = given.operands.front();
  const trace_scope trace{trace_in_environment()};
  app sender{given.settings()};
  const auto limit = prepare(sender, given);
  if (given.has("--lines")) {
    line_reader input{limit};
    send_lines(sender, destination, input, options, given.text("--key-field"));
    return exit_success;
  }
  const auto id = sender.send(destination, payload_from(given, limit), options);
  try {
    print(id + "\n");
  } catch (const system_failure& cause) {
    throw error{fmt::format("{}; the message was sent, as {}", cause.what(), id)};
  }
  return exit_success;
}

int request(const arguments& given) {
  auto sent = options_from(given);
  const request_options options{std::move(sent.key), std::move(sent.headers), std::move(sent.id),
                                sent.priority, given.time("--timeout")};
  const trace_scope trace{trace_in_environment()};
  app caller{given.settings()};
  const auto limit = prepare(caller, given);
  auto reply =
      caller.request<std::string>(given.operands.front(), payload_from(given, limit), options);
  if (standard_output().is_terminal() && !reply.empty() && !reply.ends_with('\n'))
    reply += '\n';
  print(reply);
  return exit_success;
}

option key_option() {
  return {.name = "--key",
          .value = "KEY",
          .help = "Messages with one key are handled one at a time, in order",
          .may_be_empty = true};
}

option header_option() {
  return {"--header", "NAME=VALUE", "Add a header; may be repeated", true};
}

option id_option() {
  return {"--id", "ID", "Use this id, in place of a new one"};
}

option priority_option() {
  return {"--priority", "0-9", "The higher goes first; the default is 0"};
}

} // namespace

command request_command() {
  return {
      .name = "request",
      .summary = "Send a message, and print the reply",
      .operands = {"DEST", "[PAYLOAD]"},
      .options = {{"--timeout", "DURATION", "The default is mailroom.messaging.request-timeout"},
                  key_option(),
                  header_option(),
                  id_option(),
                  priority_option()},
      .notes =
          "With no PAYLOAD, standard input is the payload. The exit status is 1 if the handler\n"
          "fails for good or no reply comes in time.",
      .example = {"mailroom work shout -- tr a-z A-Z &", "mailroom request shout hello", "kill $!"},
      .run = request,
  };
}

command send_command() {
  return {
      .name = "send",
      .summary = "Send a message, or one for each line of input",
      .operands = {"DEST", "[PAYLOAD]"},
      .options = {key_option(),
                  header_option(),
                  id_option(),
                  {"--delay", "DURATION", "Deliver only after this long, such as 30s"},
                  priority_option(),
                  {"--expires", "DURATION", "Drop the message if it is not taken within this long"},
                  {"--lines", "", "Send each non-empty line of standard input"},
                  {"--key-field", "FIELD",
                   "With --lines, take each key from this member of the JSON"}},
      .notes = "With no PAYLOAD, standard input is the payload. The id of a single message is\n"
               "printed once the broker has it durably.",
      .example = {R"(mailroom send orders '{"id": 1}' --key ada)",
                  "seq 1000 | mailroom send numbers --lines"},
      .run = send,
  };
}

} // namespace mailroom::cli
