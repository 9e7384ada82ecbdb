#pragma once

#include <mailroom/transport.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace mailroom::detail {

/// The groups of the listeners that run. All are declared before any is read, since a message that
/// the first had finished could be dropped before the last existed.
class group_roster {
public:
  /// Held while groups that were read from here are being declared. One of them may belong to a
  /// listener that has just stopped, and would come back if it were forgotten meanwhile.
  mutable std::shared_mutex declaring;

  using member = std::shared_ptr<const transports::subscription>;

  struct entry {
    member wanted;
    int addition; // The same for listeners that started together.
  };

  void add(std::span<const member> added) {
    const std::lock_guard lock{mutex_};
    for (const auto& next : added)
      entries_.push_back({next, additions_});
    ++additions_;
  }

  void remove(const member& removed) {
    const std::lock_guard lock{mutex_};
    std::erase_if(entries_, [&](const entry& next) { return next.wanted == removed; });
  }

  bool has(const member& sought) const {
    const std::lock_guard lock{mutex_};
    return std::ranges::find(entries_, sought, &entry::wanted) != entries_.end();
  }

  /// Changes whenever there is more to declare.
  int additions() const { return additions_; }

  /// Those added since additions() gave `since`, and if asked, all the temporary ones.
  std::vector<entry> entries(int since, bool temporary_too) const {
    const std::lock_guard lock{mutex_};
    std::vector<entry> found;
    for (const auto& next : entries_)
      if (next.addition >= since || (temporary_too && next.wanted->group.temporary))
        found.push_back(next);
    return found;
  }

private:
  mutable std::mutex mutex_;
  std::vector<entry> entries_;
  std::atomic<int> additions_ = 0;
};

} // namespace mailroom::detail
