#pragma once

#include <mailroom/duration.hpp>

#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace mailroom::redis {

/// Sleeps, unless or until a stop is requested. False in that case.
inline bool rest(const std::stop_token& stop, duration time) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

} // namespace mailroom::redis
