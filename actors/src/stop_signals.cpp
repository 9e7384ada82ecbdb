#include "stop_signals.hpp"

#include <mailroom/clock.hpp>

#include <semaphore.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

namespace mailroom::detail {
namespace {

constexpr std::array signals{SIGTERM, SIGINT};

std::atomic<int> received;
std::mutex installing;
int installs = 0;
std::array<struct sigaction, signals.size()> replaced;

/// A POSIX semaphore, since posting to one is safe in a signal handler.
sem_t& wakeups() {
  static sem_t semaphore;
  [[maybe_unused]] static const int made = sem_init(&semaphore, 0, 0);
  return semaphore;
}

void on_signal(int) {
  const int interrupted_errno = errno;
  ++received;
  sem_post(&wakeups());
  errno = interrupted_errno;
}

} // namespace

stop_signals::stop_signals() : before_{received} {
  wakeups();
  const std::lock_guard lock{installing};
  if (installs++ > 0)
    return;
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (std::size_t index = 0; index < signals.size(); ++index)
    sigaction(signals[index], &action, &replaced[index]);
}

stop_signals::~stop_signals() {
  const std::lock_guard lock{installing};
  if (--installs == 0)
    for (std::size_t index = 0; index < signals.size(); ++index)
      sigaction(signals[index], &replaced[index], nullptr);
}

int stop_signals::count() const {
  return received - before_;
}

void stop_signals::wait(duration most) {
  const std::chrono::nanoseconds until = (steady_now() + most).time_since_epoch();
  const timespec deadline{until.count() / std::nano::den, until.count() % std::nano::den};
  sem_clockwait(&wakeups(), CLOCK_MONOTONIC, &deadline);
}

void stop_signals::wake() {
  sem_post(&wakeups());
}

} // namespace mailroom::detail
