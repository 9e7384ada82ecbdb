#pragma once

#include "fleet/send_tally.hpp"
#include "messaging/checks.hpp"

#include <mailroom/database.hpp>

#include <condition_variable>
#include <mutex>

namespace mailroom {
class supervision_tree;
}

namespace mailroom::detail {

/// One outbox and the actor that sends its rows to the broker. Any thread may use it.
class sweeper {
public:
  struct setup {
    std::string id;
    std::shared_ptr<transports::transport> database;
    std::shared_ptr<transports::transport> broker;
    mailroom::settings settings;
    send_tally* sent;
  };

  sweeper(supervision_tree& tree, setup parts) : tree_{tree}, setup_{std::move(parts)} {}

  /// Does nothing the second time.
  void start();
  /// This process has committed rows. Starts the actor if need be.
  void note_new_rows();
  /// Rows may be committed that nobody will tell of, so flush() must look.
  void expect_rows();
  /// Waits, up to the send timeout, until what this process left has gone or cannot go now.
  void flush();
  /// It takes a connection of its own.
  outbox_status status();
  /// What status() last gave.
  std::optional<outbox_status> last_seen();

private:
  class actor_state;

  void ask();
  std::uint64_t begin_pass();
  void end_pass(std::uint64_t asked);

  supervision_tree& tree_;
  const setup setup_;
  std::once_flag started_;
  std::function<void()> wake_;

  std::mutex mutex_;
  std::condition_variable answered_changed_;
  std::uint64_t asked_ = 0;
  std::uint64_t answered_ = 0; // What a pass that could send no more had been asked.
  bool woken_ = false;
  bool expects_rows_ = false;
  std::optional<outbox_status> last_seen_;
};

} // namespace mailroom::detail
