#include "ending_threads.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

namespace mailroom::detail {

ending_threads::~ending_threads() {
  while (!forget_ended())
    std::this_thread::sleep_for(std::chrono::microseconds{100});
}

void ending_threads::thread_terminates() {
  forget_ended();
  const std::lock_guard lock{mutex_};
  threads_.push_back(::gettid());
}

bool ending_threads::forget_ended() {
  const std::lock_guard lock{mutex_};
  // Signal 0 only asks whether the thread exists.
  std::erase_if(threads_, [](pid_t thread) { return ::tgkill(::getpid(), thread, 0) != 0; });
  return threads_.empty();
}

} // namespace mailroom::detail
