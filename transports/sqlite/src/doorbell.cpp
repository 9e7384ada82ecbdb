#include "doorbell.hpp"

#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <system_error>

namespace mailroom::sqlite {
namespace {

/// Whoever may use the database may use the file, as with SQLite's own files beside it.
void* map_beside(const std::string& database_path, std::size_t size) {
  const auto path = database_path + "-wake";
  struct stat database {};
  const int file = ::stat(database_path.c_str(), &database) == 0
                       ? ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
                       : -1;
  int failure = errno;
  void* mapped = MAP_FAILED;
  if (file >= 0) {
    std::ignore = ::fchmod(file, database.st_mode & 0666);
    std::ignore = ::fchown(file, database.st_uid, database.st_gid);
    // A page with no disk behind it would fault on its first write.
    failure = ::posix_fallocate(file, 0, static_cast<off_t>(size));
    if (failure == 0) {
      mapped = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      failure = errno;
    }
    ::close(file);
  }
  if (mapped == MAP_FAILED)
    throw needs_repair{fmt::format("cannot use '{}': {}; check the free space and the permissions "
                                   "of its folder",
                                   path, std::generic_category().message(failure))};
  return mapped;
}

} // namespace

doorbell::doorbell(const std::string& database_path, transports::waker wake)
    : shared_{static_cast<counters*>(map_beside(database_path, sizeof(counters)))},
      wake_{std::move(wake)} {}

doorbell::~doorbell() {
  if (thread_.joinable()) {
    thread_.request_stop();
    wake_sleepers();
    thread_.join();
  }
  ::munmap(shared_, sizeof(counters));
}

std::uint32_t& doorbell::counter_of(std::string_view destination) const {
  return shared_->by_destination[detail::stable_hash(destination) % shared_->by_destination.size()];
}

void doorbell::wake_sleepers() const {
  ++std::atomic_ref{shared_->any};
  ::syscall(SYS_futex, &shared_->any, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void doorbell::ring(std::span<const std::string> destinations) {
  for (const auto& destination : destinations)
    ++std::atomic_ref{counter_of(destination)};
  if (!destinations.empty())
    wake_sleepers();
}

void doorbell::watch(const std::string& destination) {
  auto& counter = counter_of(destination);
  {
    const std::lock_guard lock{mutex_};
    watched_.try_emplace(destination, watched{&counter, std::atomic_ref{counter}.load()});
  }
  watching_.notify_one();
  if (!thread_.joinable())
    thread_ = std::jthread{[this](const std::stop_token& stop) { listen(stop); }};
}

void doorbell::listen(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock{mutex_};
    watching_.wait(lock, stop, [this] { return !watched_.empty(); });
    // Read first: a ring or a stop that comes later changes it, and so ends the sleep.
    const auto rings = std::atomic_ref{shared_->any}.load();
    if (stop.stop_requested())
      return;
    std::erase_if(watched_, [this](const auto& entry) {
      const bool rung = std::atomic_ref{*entry.second.counter}.load() != entry.second.seen;
      if (rung)
        wake_(entry.first);
      return rung;
    });
    const bool still_watching = !watched_.empty();
    lock.unlock();
    if (still_watching)
      ::syscall(SYS_futex, &shared_->any, FUTEX_WAIT, rings, nullptr, nullptr, 0);
  }
}

} // namespace mailroom::sqlite
