#pragma once

#include <mailroom/clock.hpp>

#include <condition_variable>
#include <list>
#include <mutex>

namespace mailroom::sqlite {

/// A lock given out in the order asked. The connections of one process queue here for the file's
/// write lock, so a flood of sends cannot starve settling and renewal.
class write_turns {
public:
  bool try_lock_until(instant deadline) {
    std::unique_lock lock{mutex_};
    const auto mine = queue_.emplace(queue_.end());
    if (mine->wait_until(lock, deadline, [&] { return queue_.begin() == mine; }))
      return true;
    queue_.erase(mine);
    return false;
  }

  void unlock() {
    const std::lock_guard lock{mutex_};
    queue_.pop_front();
    if (!queue_.empty())
      queue_.front().notify_one();
  }

private:
  std::mutex mutex_;
  std::list<std::condition_variable> queue_;
};

} // namespace mailroom::sqlite
