#pragma once

#include <mailroom/sql/database.hpp>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace mailroom::sql {

/// Wake-ups for an engine that cannot push them. One cheap query on a session of its own looks for
/// changes: every millisecond while messages flow, and ever less often as they stay away.
class poller {
public:
  /// Lets a process's own sends cut the wait short.
  struct local_sends {
    void note();

    std::mutex mutex;
    std::condition_variable_any changed;
    std::uint64_t count = 0;
  };

  poller(database& engine, local_sends& sends, transports::waker wake, duration timeout);

  /// From now on the waker hears of each change to the destination.
  void watch(const std::string& destination);

private:
  void run(const std::stop_token& stop);
  bool look();

  database& engine_;
  local_sends& sends_;
  transports::waker wake_;
  duration timeout_;
  std::unique_ptr<session> link_;
  std::mutex mutex_;
  std::map<std::string, std::optional<std::uint64_t>, std::less<>> seen_;
  std::jthread thread_;
};

} // namespace mailroom::sql
