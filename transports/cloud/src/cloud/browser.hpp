#pragma once

#include "cloud/service.hpp"

#include <unordered_map>
#include <unordered_set>

namespace mailroom::cloud {

/// One walk through a queue, which hides each message that it has met until `end`.
class browser {
public:
  browser(service& remote, std::string destination, std::string queue)
      : remote_{remote}, destination_{std::move(destination)}, queue_{std::move(queue)} {}

  /// The parcels that have not been met before and that `wanted` takes, with their positions.
  std::map<std::int64_t, parcel> next(instant by, const std::function<bool(const parcel&)>& wanted);
  /// The same, of those that were there when the walk began.
  transports::page next_page(instant by);
  void remove(std::span<const std::int64_t> positions, instant by);
  /// Shows again what is left. What it cannot, comes back by itself.
  void end(instant by) noexcept;

private:
  struct met {
    std::string handle;
    std::string name; // The same for a dead letter that was replayed and has failed again.
  };

  void hide_all(seconds time, instant by);

  service& remote_;
  std::string destination_;
  std::string queue_;
  timestamp began_ = wall_now();
  instant hidden_at_ = steady_now();
  std::unordered_map<std::string, std::int64_t> positions_; // By the service's id.
  std::map<std::int64_t, met> hidden_;
  std::unordered_set<std::string> removed_;
};

} // namespace mailroom::cloud
