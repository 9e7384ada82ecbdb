#include "work/worker.hpp"

#include <mailroom/clock.hpp>

#include <fmt/core.h>

#include <sys/wait.h>
#include <sysexits.h>

namespace mailroom::cli {
namespace {

[[noreturn]] void reject_output(std::size_t limit) {
  throw reject{fmt::format("the command's output is over mailroom.limits.payload ({})", limit)};
}

} // namespace

worker::worker(program what, environment inherited, const listening& how,
               const settings& configured)
    : terms_{std::move(what), std::move(inherited), how.options.timeout.value_or(unlimited),
             static_cast<std::size_t>(configured.integer("mailroom.limits.payload")),
             static_cast<std::size_t>(configured.integer("mailroom.limits.json-depth"))} {
  if (how.stream)
    pool_.emplace(terms_, how.options.concurrency, how.in_flight);
}

std::optional<std::string> worker::handle(const message& received, delivery& current, bool wanted) {
  const std::shared_lock busy{handling_};
  const give_up recalled = [&] { return closing_ || current.stop_token().stop_requested(); };
  auto result = pool_ ? pool_->ask(received, current.attempt(), recalled)
                      : run_once(received, current.attempt(), wanted, recalled);
  if (result.is == answer::kind::reject)
    throw reject{result.error};
  if (result.is == answer::kind::retry)
    throw error{result.error};
  if (result.is != answer::kind::done)
    throw retry_after{duration::zero()};
  if (!result.reply)
    return std::nullopt;
  if (wanted) {
    if (result.reply->size() > terms_.payload_limit)
      reject_output(terms_.payload_limit);
    return std::move(result.reply);
  }
  spool line;
  line.append(result.reply->ends_with('\n') ? *result.reply : *result.reply + '\n');
  pass_through(line, recalled);
  return std::nullopt;
}

answer worker::run_once(const message& received, int attempt, bool wanted,
                        const give_up& recalled) {
  using enum answer::kind;
  // Not the listener's timeout, which would also count the wait for a slow reader of our output.
  const auto deadline = steady_now() + terms_.timeout;
  const auto ended = run(received, attempt, wanted ? terms_.payload_limit : any_output,
                         [&] { return recalled() || steady_now() >= deadline; });
  if (ended.overflowed)
    reject_output(terms_.payload_limit);
  if (ended.stopped && recalled())
    return {returned};

  const bool succeeded = !ended.stopped && ended.status == 0;
  if (succeeded && wanted && ended.output.size() > 0)
    return {.reply = ended.output.text()};
  pass_through(ended.output, recalled);
  if (succeeded)
    return {};
  if (ended.stopped)
    return {retry,
            explained("timed out after " + format_duration(terms_.timeout), ended.last_errors)};
  return {WIFEXITED(ended.status) && WEXITSTATUS(ended.status) == EX_DATAERR ? reject : retry,
          explained(ending_of(ended.status), ended.last_errors)};
}

execution worker::run(const message& received, int attempt, std::size_t most_output,
                      const give_up& stop) const {
  const auto variables = variables_of(received, attempt);
  try {
    child running{terms_.program, terms_.environment.with(variables)};
    return execute(running, received.payload(), stop, most_output);
  } catch (const too_large&) {
    throw reject{"the key or headers are too large for a command's environment; move the bulk "
                 "into the payload"};
  }
}

void worker::pass_through(const spool& output, const give_up& recalled) {
  if (output.size() == 0)
    return;
  const std::lock_guard turn{output_turn_};
  if (!output.copy_to(standard_output(), recalled))
    throw retry_after{duration::zero()};
}

void worker::close() {
  closing_ = true;
  const std::unique_lock all_ended{handling_, 2 * kill_after};
  if (pool_)
    pool_->close();
}

} // namespace mailroom::cli
