#pragma once

#include "client/socket.hpp"

#include <functional>
#include <mutex>

namespace mailroom::redis {

/// Hosts of which any one will do. The one that last worked is tried first. Any thread may use it.
class host_list {
public:
  explicit host_list(std::vector<address> hosts) : hosts_{std::move(hosts)} {}

  void add(const address& host);

  /// Calls `attempt` until it does not throw `unavailable`. Each host gets a share of the time, so
  /// that a silent one cannot use it all. If all fail, a fault that needs repair is thrown first.
  void try_each(instant deadline, const std::function<void(const address&, instant)>& attempt);

private:
  void move_to_back(const address& host);

  std::mutex mutex_;
  std::vector<address> hosts_;
};

} // namespace mailroom::redis
