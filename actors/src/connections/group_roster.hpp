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
    members_.insert(members_.end(), added.begin(), added.end());
    ++additions_;
  }

  void remove(const member& removed) {
    const std::lock_guard lock{mutex_};
    std::erase(members_, removed);
  }

  /// Changes whenever there is more to declare.
  int additions() const { return additions_; }

  std::vector<transports::group_spec> groups(bool only_temporary) const {
    const std::lock_guard lock{mutex_};
    std::vector<transports::group_spec> specs;
    for (const auto& next : members_)
      if (next->group.temporary || !only_temporary)
        specs.push_back(next->group);
    return specs;
  }

private:
  mutable std::mutex mutex_;
  std::vector<member> members_;
  std::atomic<int> additions_ = 0;
};

} // namespace mailroom::detail
