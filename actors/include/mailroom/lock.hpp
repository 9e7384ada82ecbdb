#pragma once

#include <mailroom/duration.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

namespace mailroom {

namespace detail {
class lease;
class lease_keeper;
} // namespace detail

/// A lock that is renewed until this is released or destroyed.
class held_lock {
public:
  explicit held_lock(std::unique_ptr<detail::lease> taken);
  held_lock(held_lock&&) noexcept;
  held_lock& operator=(held_lock&&) noexcept;
  ~held_lock();

  /// Greater than that of every earlier holder. Give it to what the lock guards, which can then
  /// turn away a holder that was paused.
  std::int64_t fence() const;
  /// False once it is released or lost, or its lease has run out unconfirmed.
  bool held() const;
  /// Fires when it is lost, or its lease has run out unconfirmed.
  std::stop_token stop_token() const;
  /// In an outage the lock lapses with its lease.
  void release();

private:
  std::unique_ptr<detail::lease> lease_;
};

/// A lock across replicas. It is not reentrant. Its calls throw `unavailable` in an outage.
class lock {
public:
  lock(std::shared_ptr<detail::lease_keeper> keeper, std::string space, std::string name,
       duration lease)
      : keeper_{std::move(keeper)}, space_{std::move(space)}, name_{std::move(name)},
        lease_{lease} {}

  /// Empty if it is still held after `wait`, or when `stop` fires.
  [[nodiscard]] std::optional<held_lock> try_acquire(duration wait = {},
                                                     const std::stop_token& stop = {}) const;
  /// The holder's `instance_id()`.
  std::optional<std::string> owner() const;

private:
  std::shared_ptr<detail::lease_keeper> keeper_;
  std::string space_;
  std::string name_;
  duration lease_;
};

} // namespace mailroom
