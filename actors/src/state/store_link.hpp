#pragma once

#include "state/chore.hpp"

#include <mailroom/kv.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace mailroom::detail {

using transports::kv_action;
using transports::kv_operation;

template <class Handle>
class link;

/// A connection actor to a store, which all threads share. It sends all that has gathered in one
/// round trip, and its callers keep their own deadlines, whatever the store does.
class store_link : public std::enable_shared_from_this<store_link> {
public:
  struct setup {
    std::shared_ptr<transports::transport> store;
    std::string name;   // For errors, with no secret.
    std::string sender; // Goes before each push.
    duration timeout;
    std::size_t largest;
    /// Whether this thread is in a transaction whose lock the store would wait for.
    std::function<bool()> is_locked_by_caller;
    /// Runs before operations until it has once returned, for an app that is used and not started.
    std::function<void()> self_check;
  };

  /// Hears, on the actor's thread, of an operation that ran although its caller had given up.
  using late_handler = std::function<void(const kv_operation&)>;

  explicit store_link(setup given);
  ~store_link();

  void start(supervision_tree& tree, const std::string& id);
  /// Waits for the first attempt to connect, so that a short deadline is not spent on that.
  void await_first_answer();
  /// Fails all later calls.
  void close();

  duration timeout() const { return setup_.timeout; }
  bool is_locked_by_caller() const { return setup_.is_locked_by_caller(); }

  /// Returns the outage, if any, which is known at once while the link is down or has been silent
  /// for `within`. The operations are then spent, and may yet be applied. Throws usage_error.
  std::exception_ptr try_run(std::span<kv_operation> operations, duration within,
                             const late_handler& late = {});
  /// Throws `unavailable`.
  kv_operation run(kv_operation operation, std::optional<duration> within = {});

private:
  struct batch;

  void prepare(kv_operation& operation) const;
  std::exception_ptr timed_out(duration within) const;
  instant serve();
  void send(batch& gathered);
  void tidy();
  std::exception_ptr use(const std::function<void(transports::kv_link&)>& work);

  const setup setup_;
  const instant first_answer_by_ = steady_now() + setup_.timeout;
  chore actor_;
  std::atomic<bool> needs_check_ = true;

  // The actor's own.
  std::unique_ptr<link<transports::kv_link>> link_;
  instant tidy_at_{};

  std::mutex mutex_;
  std::condition_variable answered_;
  std::shared_ptr<batch> gathering_;
  std::exception_ptr outage_;
  std::optional<instant> silent_since_;
  int failures_ = 0;
  bool has_tried_ = false;
  bool is_awake_ = true;
  bool closed_ = false;
};

} // namespace mailroom::detail
