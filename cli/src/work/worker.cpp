#include "work/worker.hpp"

#include <mailroom/clock.hpp>

#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>

#include <cstring>

#include <sys/wait.h>
#include <sysexits.h>

namespace mailroom::cli {
namespace {

std::string ending_of(int status) {
  if (WIFEXITED(status))
    return fmt::format("exit status {}", WEXITSTATUS(status));
  const char* const name = ::sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? fmt::format("killed by SIG{}", name)
                         : fmt::format("killed by signal {}", WTERMSIG(status));
}

std::string explained(const std::string& ending, const execution& result) {
  const auto errors = boost::trim_copy(result.last_errors);
  return errors.empty() ? ending : ending + ": " + errors;
}

} // namespace

execution worker::run(const message& received, int attempt, const give_up& stop) const {
  const auto variables = variables_of(received, attempt);
  try {
    child running{program_, environment_.with(variables)};
    return execute(running, received.payload(), stop);
  } catch (const too_large&) {
    throw reject{"the key or headers are too large for a command's environment; move the bulk "
                 "into the payload"};
  }
}

void worker::handle(const message& received, delivery& current) {
  const std::shared_lock busy{handling_};
  const auto token = current.stop_token();
  const auto recalled = [&] { return closing_ || token.stop_requested(); };
  // Not the listener's timeout, which would also count the wait for a slow reader of our output.
  const auto deadline = steady_now() + timeout_;
  const auto result =
      run(received, current.attempt(), [&] { return recalled() || steady_now() >= deadline; });
  if (result.stopped && recalled())
    throw retry_after{duration::zero()};

  if (!result.output.empty()) {
    const std::lock_guard turn{output_turn_};
    if (!result.output.copy_to(standard_output(), recalled))
      throw retry_after{duration::zero()};
  }
  if (result.stopped)
    throw error{explained("timed out after " + format_duration(timeout_), result)};
  if (WIFEXITED(result.status) && WEXITSTATUS(result.status) == EX_DATAERR)
    throw reject{explained(ending_of(result.status), result)};
  if (result.status != 0)
    throw error{explained(ending_of(result.status), result)};
}

void worker::close() {
  closing_ = true;
  const std::unique_lock all_ended{handling_, 2 * kill_after};
}

} // namespace mailroom::cli
