#include "work/execution.hpp"

#include "io/text.hpp"

#include <mailroom/clock.hpp>

#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

namespace mailroom::cli {
namespace {

using namespace std::chrono_literals;

// How long output is awaited from what the child left running: a `tee`, or a daemon.
constexpr auto linger = 500ms;
// Leaves room in the 1 KiB that a dead letter keeps of an error, which is cut at its end.
constexpr std::size_t errors_kept = 900;

void feed(descriptor& pipe, std::string_view& input) {
  const auto written = ::write(pipe.get(), input.data(), input.size());
  if (written > 0)
    input.remove_prefix(static_cast<std::size_t>(written));
  // A child need not read its input.
  if (input.empty() || (written < 0 && errno != EAGAIN && errno != EINTR))
    pipe.close();
}

/// Moves what is ready on the child's streams, after a short wait for anything to be.
void pump(child& running, std::string_view& input, execution& result, const give_up& stop,
          std::size_t most_output) {
  std::array<pollfd, 4> watched{{{.fd = running.input.get(), .events = POLLOUT},
                                 {.fd = running.output.get(), .events = POLLIN},
                                 {.fd = running.errors.get(), .events = POLLIN},
                                 {.fd = running.end_notice.get(), .events = POLLIN}}};
  if (uninterrupted([&] { return ::poll(watched.data(), watched.size(), stop_check_ms); }) < 0)
    throw system_failure{"cannot wait for the command", errno};
  if (watched[0].revents != 0)
    feed(running.input, input);
  if (watched[1].revents != 0) {
    const auto more = drain(running.output);
    result.overflowed = result.overflowed || result.output.size() + more.size() > most_output;
    if (!result.overflowed)
      result.output.append(more);
  }
  if (watched[2].revents != 0)
    pass_errors(running, result.last_errors, stop);
}

} // namespace

std::string drain(descriptor& pipe) {
  int held = 0;
  ::ioctl(pipe.get(), FIONREAD, &held);
  std::string bytes(static_cast<std::size_t>(std::max(held, 1)), '\0');
  const auto size = ::read(pipe.get(), bytes.data(), bytes.size());
  if (size == 0)
    pipe.close();
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return bytes;
}

void pass_errors(child& running, std::string& last, const give_up& stop) {
  const auto errors = drain(running.errors);
  last += errors;
  if (last.size() > errors_kept)
    last.erase(last.begin(),
               std::find_if_not(last.end() - errors_kept, last.end(), continues_character));
  standard_error().try_write(errors, stop);
}

std::string ending_of(int status) {
  if (WIFEXITED(status))
    return fmt::format("exit status {}", WEXITSTATUS(status));
  const char* const name = ::sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? fmt::format("killed by SIG{}", name)
                         : fmt::format("killed by signal {}", WTERMSIG(status));
}

std::string explained(const std::string& ending, const std::string& last_errors) {
  const auto errors = boost::trim_copy(last_errors);
  return errors.empty() ? ending : ending + ": " + errors;
}

execution execute(child& running, std::string_view input, const give_up& stop,
                  std::size_t most_output, leftovers remains, std::string earlier_errors) {
  execution result{.last_errors = std::move(earlier_errors)};
  auto kill_at = instant::max();
  while (!running.has_ended()) {
    if (!result.stopped && (result.overflowed || stop())) {
      result.stopped = true;
      kill_at = steady_now() + kill_after;
      running.signal_group(SIGTERM);
    }
    if (steady_now() >= kill_at)
      running.kill_tree();
    pump(running, input, result, stop, most_output);
  }

  running.end_notice.close();
  const auto leave_at = std::min(kill_at, steady_now() + linger);
  // The first round reads all that the child itself wrote, however late it comes.
  for (bool first = true; (running.output || running.errors) && (first || steady_now() < leave_at);
       first = false)
    pump(running, input, result, stop, most_output);
  if (result.stopped || remains == leftovers::killed)
    running.kill_tree();
  result.status = running.reap();
  return result;
}

} // namespace mailroom::cli
