#pragma once

// Requests as the listener that answers them sees them.

#include "messaging/listener_terms.hpp"

namespace mailroom::detail {

/// Watchers and readers of dead letters answer nothing, and a reply goes only to a reply channel.
bool is_request(const message& received, const listener_terms& terms);

message reply_to(const message& request, std::string_view payload);
message failure_of(const message& request, const listener_terms& terms, std::string_view why);

} // namespace mailroom::detail
