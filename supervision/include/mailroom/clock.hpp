#pragma once

#include <atomic>
#include <chrono>

namespace mailroom {

/// For deadlines inside one process.
using instant = std::chrono::steady_clock::time_point;
/// For times that processes share.
using timestamp = std::chrono::sys_time<std::chrono::milliseconds>;

namespace detail {
/// Where a test has stopped the wall clock. The least value leaves it running.
inline std::atomic<timestamp> still_time = timestamp::min();
/// The same for the steady clock. Only for a simulation in which no thread ever waits.
inline std::atomic<instant> still_instant = instant::min();
} // namespace detail

inline instant steady_now() {
  const auto still = detail::still_instant.load(std::memory_order_relaxed);
  return still != instant::min() ? still : std::chrono::steady_clock::now();
}

inline timestamp wall_now() {
  const auto still = detail::still_time.load();
  return still != timestamp::min()
             ? still
             : std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

/// For the start of a wait, which must never be cut short.
inline timestamp wall_now_rounded_up() {
  const bool runs = detail::still_time.load() == timestamp::min();
  return wall_now() + std::chrono::milliseconds{runs ? 1 : 0};
}

} // namespace mailroom
