#include "command.hpp"
#include "io/output.hpp"

#include <mailroom/app.hpp>
#include <mailroom/console.hpp>

#include <unistd.h>

namespace mailroom::cli {
namespace {

int serve_console(const arguments& given) {
  app host{given.settings()};
  console served{host};
  served.start();
  // Anything but a terminal may be a log, which is no place for the token.
  auto link = ::isatty(STDOUT_FILENO) != 0 ? served.sign_in_link() : served.server().url() + "/";
  // Printed once it is ready, and hears signals.
  return host.run([&] {
    if (!link.empty())
      print(std::exchange(link, {}) + "\n");
    return false;
  });
}

} // namespace

command console_command() {
  return {
      .name = "console",
      .summary = "Serve the console, health and metrics of a deployment",
      .notes = "It listens on mailroom.http.address, by default 127.0.0.1:8780. On a terminal it "
               "prints a link that signs in.",
      .example = {"mailroom console --set mailroom.http.address=127.0.0.1:0 &", "kill $!"},
      .run = serve_console,
  };
}

} // namespace mailroom::cli
