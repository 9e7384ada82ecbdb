#include "command.hpp"
#include "consumer.hpp"
#include "io/json.hpp"
#include "io/output.hpp"

#include <limits>

namespace mailroom::cli {
namespace {

settings settings_for_listen(const arguments& given) {
  constexpr const char* name = "mailroom.shutdown.timeout";
  auto from = given.sources();
  // It is often run beside a service, whose settings it shares. Only a flag gives it a port.
  from.flags.emplace(from.flags.begin(), "mailroom.http.address", "");
  auto configured = settings::load(from);
  if (configured.describe(name).origin != "default")
    return configured;
  // Only a stalled reader can keep the handler running, and that is not worth the usual wait.
  from.flags.emplace_back(name, "2s");
  return settings::load(from);
}

std::string plain_line(const message& received) {
  std::string line{received.payload()};
  if (!line.ends_with('\n'))
    line += '\n';
  return line;
}

int listen(const arguments& given) {
  constexpr auto most = std::numeric_limits<std::int64_t>::max();
  auto print_one = [left = given.integer("--count", 1, most).value_or(most),
                    json = given.has("--json")](const message& received,
                                                delivery& current) mutable {
    const auto line = json ? json_line(received, current.attempt()) : plain_line(received);
    if (!standard_output().write(line, [&] { return current.stop_token().stop_requested(); }))
      throw retry_after{duration::zero()};
    return --left > 0;
  };
  return consumer{given, settings_for_listen(given)}.run({.group = given.text("--group"),
                                                          .rate = given.text("--rate"),
                                                          .watch = !given.has("--group")},
                                                         print_one);
}

} // namespace

command listen_command() {
  return {
      .name = "listen",
      .summary = "Print messages, a payload a line",
      .operands = {"DEST"},
      .options = {{"--group", "GROUP", "Take the messages as this group"},
                  {"--count", "N", "Exit after N messages"},
                  {"--rate", "RATE", "Let the whole group begin at most this many, such as 5/1m"},
                  consumer::idle_option(),
                  {"--json", "", "Print an object a line, with the id, key and headers too"}},
      .notes = "A message is acknowledged once it is written. Without --group this only watches,\n"
               "from the earliest message kept: it takes nothing from any group.",
      .example = {"mailroom send orders 'two teas'",
                  "mailroom listen orders --group kitchen --count 1"},
      .run = listen,
  };
}

} // namespace mailroom::cli
