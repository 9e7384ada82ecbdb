#pragma once

#include <mailroom/fleet.hpp>

#include <map>

namespace mailroom::detail {

class dispatcher;

/// The sum of some listeners' reports, for each group.
class listener_totals {
public:
  /// Passes over a watcher.
  void add(dispatcher& work);
  void drop(const std::string& destination, const std::string& group) {
    groups_.erase({destination, group});
  }
  std::vector<listener_report> report() const;

private:
  std::map<std::pair<std::string, std::string>, listener_report> groups_;
};

} // namespace mailroom::detail
