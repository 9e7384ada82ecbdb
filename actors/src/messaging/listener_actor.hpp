#pragma once

#include "connections/request_queue.hpp"
#include "messaging/ledger.hpp"

#include <mailroom/supervisor.hpp>

namespace mailroom::detail {

struct listener_setup {
  std::shared_ptr<detail::ledger> ledger;
  child_ref receiver;
  request_queue* sends;
  std::function<void()> on_drained;
};

/// The actor that asks for credit's worth of messages, renews their leases and settles them.
child_spec listener_actor(std::string id, const listener_setup& setup);

} // namespace mailroom::detail
