#pragma once

#include "referee.hpp"

namespace simulation {

/// The memory back end as a server that all the processes share.
struct broker {
  broker(world& sim, const plan& planned, referee& judge);

  /// A link that fails as the process's status says, and shows the referee what gets through.
  /// `on_timeout` hears of a failure that would have been slow in coming.
  std::unique_ptr<transports::connection> connect(process_status& process, transports::waker wake,
                                                  std::function<void()> on_timeout);

  world& sim;
  referee& judge;
  const std::unique_ptr<transports::transport> memory;
  /// Never fails.
  const std::unique_ptr<transports::connection> direct;
  std::map<const transports::subscription*, listener_status*> listeners;
};

} // namespace simulation
