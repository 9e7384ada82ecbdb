#pragma once

#include <mailroom/fleet.hpp>

#include <map>
#include <utility>

namespace mailroom::cli {

/// What the fleet is doing, from the last two reports of each instance.
class activity {
public:
  struct figures {
    // A second.
    double sent = 0;
    double handled = 0;
    double failed = 0;
    int workers = 0;
  };

  void update(const std::vector<instance_report>& instances);
  /// With no group, the destination's sends.
  figures of(const std::string& destination, const std::string& group = {}) const;

private:
  using by_name = std::map<std::pair<std::string, std::string>, figures>;

  struct instance {
    timestamp reported{};
    by_name counts; // Since it began.
    by_name rates;
  };

  static by_name counts_in(const instance_report& report);

  std::map<std::string, instance> instances_;
};

} // namespace mailroom::cli
