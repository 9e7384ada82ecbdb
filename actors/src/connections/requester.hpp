#pragma once

#include "connections/request_queue.hpp"

#include <mailroom/supervisor.hpp>

namespace mailroom::detail {

/// A connection actor that serves a queue: whatever has gathered goes in one round trip.
child_spec requester(std::string id, const std::shared_ptr<transports::transport>& transport,
                     request_queue& queue);

} // namespace mailroom::detail
