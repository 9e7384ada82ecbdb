#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/listener.hpp>

#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>

namespace mailroom::detail {

/// What a listener's actor publishes for its handles to read and wait on.
class lifecycle {
public:
  /// False if it was stopped first.
  bool begin() {
    const std::lock_guard lock{mutex_};
    begun_ = !ended_;
    return begun_;
  }

  void end_unless_begun() {
    const std::lock_guard lock{mutex_};
    ended_ = ended_ || !begun_;
  }

  /// `removal` is ready once its actors are gone too.
  void end(std::shared_future<void> removal = {}) {
    const std::lock_guard lock{mutex_};
    ended_ = true;
    removal_ = std::move(removal);
    changed_.notify_all();
  }

  bool ended_by(instant deadline) {
    std::unique_lock lock{mutex_};
    return changed_.wait_until(lock, deadline, [this] { return ended_; });
  }

  bool removed_by(instant deadline) {
    if (!ended_by(deadline))
      return false;
    std::unique_lock lock{mutex_};
    const auto removal = removal_;
    lock.unlock();
    return !removal.valid() || removal.wait_until(deadline) == std::future_status::ready;
  }

  void count(const listener_stats& more) {
    const std::lock_guard lock{mutex_};
    stats_ = {stats_.handled + more.handled, stats_.retried + more.retried, stats_.dead + more.dead,
              stats_.expired + more.expired, stats_.duplicates + more.duplicates};
  }

  listener_stats stats() {
    const std::lock_guard lock{mutex_};
    return stats_;
  }

  void set_idle(bool idle) {
    const std::lock_guard lock{mutex_};
    idle_since_ = idle ? idle_since_.value_or(steady_now()) : std::optional<instant>{};
  }

  duration idle_for() {
    const std::lock_guard lock{mutex_};
    return idle_since_ ? std::chrono::ceil<duration>(steady_now() - *idle_since_) : duration{};
  }

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool begun_ = false;
  bool ended_ = false;
  std::shared_future<void> removal_;
  listener_stats stats_;
  std::optional<instant> idle_since_;
};

} // namespace mailroom::detail
