#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include <catch2/catch.hpp>

#include "support/deadline.hpp"

namespace mailroom::test {

/// Carries what other threads saw to the test's own thread, the only one that may assert.
/// A wait returns all that is recorded by then, or throws at the deadline.
template <class T = std::string>
class recorder {
public:
  /// Returns how many are recorded, this one included.
  size_t add(T item) {
    std::scoped_lock lock{mutex_};
    items_.push_back(std::move(item));
    changed_.notify_all();
    return items_.size();
  }

  std::vector<T> items() const {
    std::scoped_lock lock{mutex_};
    return items_;
  }

  std::vector<T> wait_for_count(size_t count) const {
    return wait_until([&](const std::vector<T>& items) { return items.size() >= count; },
                      std::to_string(count) + " items");
  }

  std::vector<T> wait_for(const T& wanted) const {
    return wait_until(
        [&](const std::vector<T>& items) { return std::ranges::count(items, wanted) > 0; },
        Catch::Detail::stringify(wanted));
  }

  template <class Predicate>
  std::vector<T> wait_until(Predicate satisfied, const std::string& what = "a condition") const {
    std::unique_lock lock{mutex_};
    if (!changed_.wait_for(lock, deadline, [&] { return satisfied(items_); }))
      throw std::runtime_error{"waited in vain for " + what + "; has " +
                               std::to_string(items_.size()) + ": " +
                               Catch::Detail::stringify(items_).substr(0, 2000)};
    return items_;
  }

private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<T> items_;
};

} // namespace mailroom::test
