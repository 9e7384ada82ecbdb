#pragma once

#include <mailroom/transport.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace mailroom::detail {

/// The groups of the listeners that run. All are declared before any is read, since a message that
/// the first had finished could be dropped before the last existed.
class group_roster {
public:
  using member = std::shared_ptr<const transports::subscription>;

  void add(std::span<const member> added) {
    const std::lock_guard lock{mutex_};
    for (const auto& next : added)
      members_.emplace_back(next, additions_);
    ++additions_;
  }

  void remove(const member& removed) {
    const std::lock_guard lock{mutex_};
    std::erase_if(members_, [&](const auto& next) { return next.first == removed; });
  }

  /// Changes whenever there is more to declare.
  int additions() const { return additions_; }

  /// Those added since additions() gave `since`, and if asked, all the temporary ones.
  std::vector<transports::group_spec> groups(int since, bool temporary_too) const {
    const std::lock_guard lock{mutex_};
    std::vector<transports::group_spec> specs;
    for (const auto& [next, addition] : members_)
      if (addition >= since || (temporary_too && next->group.temporary))
        specs.push_back(next->group);
    return specs;
  }

private:
  mutable std::mutex mutex_;
  std::vector<std::pair<member, int>> members_;
  std::atomic<int> additions_ = 0;
};

} // namespace mailroom::detail
