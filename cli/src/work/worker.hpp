#pragma once

#include "work/environment.hpp"
#include "work/execution.hpp"
#include "work/spawn.hpp"

#include <mailroom/delivery.hpp>

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace mailroom::cli {

/// Handles each message with a process of its own. Several threads may call it at once.
class worker {
public:
  worker(program what, environment inherited, duration timeout)
      : program_{std::move(what)}, environment_{std::move(inherited)}, timeout_{timeout} {}

  /// Throws as a handler does, or system_failure.
  void handle(const message& received, delivery& current);
  /// Ends the commands that a shutdown has left running. Exiting would kill only each one's first
  /// process.
  void close();

private:
  execution run(const message& received, int attempt, const give_up& stop) const;

  program program_;
  environment environment_;
  duration timeout_;
  std::mutex output_turn_;
  std::atomic<bool> closing_ = false;
  std::shared_timed_mutex handling_; // Shared by the calls of handle().
};

} // namespace mailroom::cli
