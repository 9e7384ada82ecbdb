#pragma once

#include "group.hpp"

namespace mailroom::sql {

/// Applies a request's settlements and renewals. Those whose lease has passed on change nothing.
void settle(locked_group& group, const transports::exchange_request& request,
            transports::exchange_reply& reply);

} // namespace mailroom::sql
