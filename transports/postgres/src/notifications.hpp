#pragma once

#include "wire.hpp"

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

namespace mailroom::postgres {

/// Hears NOTIFY on a connection and a thread of its own, and passes on what a session waits for.
class notifications {
public:
  notifications(const transports::server_access& access, transports::waker wake, duration timeout);

  /// A transaction begins, which will see all that has been announced so far.
  void catch_up();
  /// Wakes if anything may have been announced since catch_up(), and at the next announcement.
  void watch(const std::string& destination);

private:
  void run(const std::stop_token& stop);
  void listen(const std::stop_token& stop);
  void heard(const std::string& destination);

  const transports::server_access& access_;
  transports::waker wake_;
  duration timeout_;

  std::mutex mutex_;
  std::condition_variable_any resting_;
  std::set<std::string> watched_;
  std::set<std::string> announced_;
  bool missed_some_ = true;
  std::jthread thread_;
};

} // namespace mailroom::postgres
