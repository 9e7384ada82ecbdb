#pragma once

#include <chrono>

namespace mailroom {

/// For deadlines inside one process.
using instant = std::chrono::steady_clock::time_point;
/// For times that processes share.
using timestamp = std::chrono::sys_time<std::chrono::milliseconds>;

inline instant steady_now() {
  return std::chrono::steady_clock::now();
}

inline timestamp wall_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

} // namespace mailroom
