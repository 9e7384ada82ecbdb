#pragma once

#include "group/desk.hpp"

#include <atomic>
#include <future>
#include <thread>

namespace mailroom::kafka {

/// One listener's place in its group. Its thread goes on whatever the handlers do.
class member {
public:
  /// Only a watcher has `starts`.
  member(const options& from, transports::subscription wanted, offsets starts,
         transports::waker wake);
  member(const member&) = delete;
  member& operator=(const member&) = delete;
  ~member();

  const transports::group_spec& group() const { return wanted_.group; }
  desk& shared() { return desk_; }
  /// Has the thread look at the desk.
  void stir();

  bool is_refused();
  /// Throws what keeps it from reading, but only logs a refusal while others work, since a throw
  /// holds up every listener. True if the brokers have seemed down since the last call.
  bool check(bool others_work);
  void leave();
  bool has_left_by(instant deadline) const;

private:
  void run();
  void stay();
  void sleep_until(instant time);
  void set_failure(std::exception_ptr failure, bool may_pass = false);

  const options& options_;
  const transports::subscription wanted_;
  const offsets starts_;
  desk desk_;
  std::mutex mutex_; // librdkafka calls stir with its own locks held, so this one guards little.
  std::condition_variable stirred_;
  bool is_stirred_ = false;
  std::exception_ptr failure_;
  bool may_pass_ = false; // Then it is told only once.
  bool is_told_ = false;
  std::atomic<bool> is_leaving_ = false;
  std::atomic<bool> saw_outage_ = false;
  std::future<void> running_;
};

} // namespace mailroom::kafka
