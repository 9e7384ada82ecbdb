#pragma once

#include "work/stream_process.hpp"

#include <memory>
#include <thread>

namespace mailroom::cli {

/// Keeps stream workers running, and restarts those that end, with backoff.
class stream_pool {
public:
  /// Each process holds up to `in_flight` messages. `terms` must outlive the pool.
  stream_pool(const assignment& terms, int processes, int in_flight);

  /// Never answers `untaken`. Throws system_failure while the command cannot be started.
  answer ask(const message& received, int attempt, const give_up& stop);
  /// Ends the processes, and waits for that.
  void close();

private:
  struct slot {
    std::shared_ptr<stream_process> process;
    int held = 0;
    int failures = 0;
    instant starts_at{};
  };

  slot* least_busy();
  void keep(const std::stop_token& closing);
  void tend(slot& place);
  void see_all_out();

  const assignment& terms_;
  int in_flight_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable_any needs_keeper_;
  std::vector<slot> slots_;
  std::string cannot_start_;
  bool any_ended_ = false;
  // A process dies with the thread that started it, so this one starts them all.
  std::jthread keeper_;
};

} // namespace mailroom::cli
