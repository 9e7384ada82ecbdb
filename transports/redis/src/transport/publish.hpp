#pragma once

#include "transport/registry.hpp"

namespace mailroom::redis {

/// Throws needs_repair if every destination of the batch is in trouble. If only some are, it
/// refuses their messages.
std::vector<transports::refusal> publish(client& server, const layout& names, registry& known,
                                         std::span<const transports::publication* const> batch);

} // namespace mailroom::redis
