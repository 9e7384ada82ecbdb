#pragma once

// For the steps that take more than one process.

#include "harness.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <span>
#include <system_error>

namespace bench {

inline void check_call(bool succeeded, const char* name) {
  if (!succeeded)
    throw std::system_error{errno, std::generic_category(), name};
}

/// Memory that later children share. It lasts until the process ends.
template <class T>
std::span<T> shared_array(std::size_t count) {
  void* shared =
      mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check_call(shared != MAP_FAILED, "mmap");
  const std::span array{static_cast<T*>(shared), count};
  std::ranges::uninitialized_value_construct(array);
  return array;
}

/// Opens once this process and every later child has arrived or ended.
class barrier {
public:
  barrier() { check_call(pipe(ends_.data()) == 0, "pipe"); }

  void arrive() { close(ends_[1]); }

  void arrive_and_wait() {
    arrive();
    char nothing = 0;
    check_call(read(ends_[0], &nothing, 1) == 0, "read");
  }

private:
  std::array<int, 2> ends_{};
};

/// Call it before any thread exists. An exception leaves the child through its copy of main.
inline pid_t in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  check_call(child >= 0, "fork");
  if (child == 0) {
    work();
    _exit(0);
  }
  return child;
}

inline void expect_success(pid_t child) {
  int status = 0;
  check_call(waitpid(child, &status, 0) == child, "waitpid");
  expect_count("a child's status", status, 0);
}

} // namespace bench
