#pragma once

#include "listener_options.hpp"
#include "work/stream_pool.hpp"

#include <mailroom/delivery.hpp>

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace mailroom::cli {

/// A dead letter's caller has had its answer.
inline bool awaits_reply(const message& received) {
  return received.header(reply_to_header) && !holds_dead_letters(received.destination());
}

/// Handles messages with a command: a process for each, or a pool of stream workers. Several
/// threads may call it at once.
class worker {
public:
  worker(program what, environment inherited, const listening& how, const settings& configured);

  /// If the command's output is `wanted` it is returned, and otherwise it passes through. Throws as
  /// a handler does, or system_failure.
  std::optional<std::string> handle(const message& received, delivery& current, bool wanted);
  /// Ends the pool, and the commands that a shutdown has left running.
  void close();

private:
  answer run_once(const message& received, int attempt, bool wanted, const give_up& recalled);
  execution run(const message& received, int attempt, std::size_t most_output,
                const give_up& stop) const;
  void pass_through(const spool& output, const give_up& recalled);

  assignment terms_;
  std::optional<stream_pool> pool_;
  std::mutex output_turn_;
  std::atomic<bool> closing_ = false;
  std::shared_timed_mutex handling_; // Shared by the calls of handle().
};

} // namespace mailroom::cli
