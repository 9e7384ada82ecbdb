#pragma once

#include "connections/link.hpp"
#include "connections/request_queue.hpp"

#include <mailroom/supervisor.hpp>

namespace mailroom::detail {

/// A connection actor that serves a queue: whatever has gathered goes in one round trip. A queue
/// that carries calls needs a whole `connection`.
child_spec requester(std::string id, const link<transports::publisher>::opener& open,
                     request_queue& queue);

} // namespace mailroom::detail
