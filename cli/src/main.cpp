#include "command.hpp"
#include "io/output.hpp"
#include "parser.hpp"

#include <mailroom/error.hpp>
#include <mailroom/spelling.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <span>

#include <fcntl.h>
#include <unistd.h>

namespace mailroom::cli {
namespace {

using words = std::span<const std::string>;

/// A closed standard descriptor would be given to the next file opened, which may be the database.
/// Input and output are plugged the wrong way round, so that using them still fails.
void plug_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(stream, F_GETFD) < 0 &&
        ::open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY) != stream)
      throw error{"a standard stream is closed, and /dev/null cannot take its place"};
}

void set_signal_actions() {
  // A closed pipe and a file size limit become errors from write().
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // If the parent left this ignored, the exit status of children would be lost.
  std::signal(SIGCHLD, SIG_DFL);
}

bool is_help(std::string_view word) {
  return word == "--help" || word == "-h" || word == "help";
}

std::string overview(const std::vector<command>& commands, const std::string& family) {
  auto text = fmt::format("Usage: mailroom {}COMMAND [ARGUMENTS]\n\nCommands:\n", family);
  for (const auto& each : commands)
    text += fmt::format("  {:<12}{}\n", each.name, each.summary);
  return text + fmt::format("\nEach command has its own --help; 'mailroom --version' prints the "
                            "version.\n\nExample:\n  {}\n",
                            fmt::join(commands.front().example, "\n  "));
}

[[noreturn]] void refuse_name(const std::vector<command>& commands, const std::string& family,
                              words given) {
  std::vector<std::string> names;
  for (const auto& each : commands) {
    const auto rest = each.name.substr(family.size());
    auto name = rest.substr(0, rest.find(' '));
    if (names.empty() || names.back() != name)
      names.push_back(std::move(name));
  }
  const auto choices =
      fmt::format("'mailroom {}' takes one of: {}", family + "COMMAND", fmt::join(names, ", "));
  if (given.empty())
    throw usage_error{"no command given; " + choices};
  if (given[0].starts_with('-'))
    throw usage_error{"options go after the command's name; " + choices};
  const auto near = nearest(given[0], names);
  throw usage_error{
      fmt::format("unknown command '{}{}'; {}", family, given[0],
                  near ? fmt::format("did you mean '{}{}'?", family, *near) : choices)};
}

/// `family` is the words of the name read so far, each followed by a space.
int dispatch(std::vector<command> commands, const std::string& family, words given) {
  if (given.empty())
    refuse_name(commands, family, given);
  if (is_help(given[0])) {
    print(overview(commands, family));
    return exit_success;
  }
  const auto name = family + given[0];
  const auto chosen = std::ranges::find(commands, name, &command::name);
  if (chosen != commands.end()) {
    if (const auto parsed = parse(*chosen, given.subspan(1)))
      return chosen->run(*parsed);
    print(help_for(*chosen));
    return exit_success;
  }
  const auto outsider = [&](const command& each) { return !each.name.starts_with(name + " "); };
  if (std::ranges::all_of(commands, outsider))
    refuse_name(commands, family, given);
  std::erase_if(commands, outsider);
  return dispatch(std::move(commands), name + " ", given.subspan(1));
}

int run(words given) {
  plug_closed_streams();
  set_signal_actions();
  if (!given.empty() && given[0] == "--version") {
    print("mailroom " MAILROOM_VERSION "\n");
    return exit_success;
  }
  return dispatch(all_commands(), "", given);
}

} // namespace

std::vector<command> all_commands() {
  return {send_command(),        listen_command(),      work_command(),      request_command(),
          run_command(),         declare_command(),     forget_command(),    dlq_list_command(),
          dlq_replay_command(),  dlq_purge_command(),   status_command(),    pause_command(),
          resume_command(),      stop_command(),        config_command(),    migrate_command(),
          limit_command(),       lock_command(),        cache_get_command(), cache_put_command(),
          cache_evict_command(), cache_clear_command(), cron_command(),      console_command(),
          completion_command()};
}

} // namespace mailroom::cli

int main(int argc, char** argv) {
  using namespace mailroom::cli;
  try {
    return run(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
  } catch (const mailroom::usage_error& cause) {
    print_error(cause.what());
    return exit_usage;
  } catch (const std::exception& cause) {
    print_error(cause.what());
    return exit_failure;
  }
}
