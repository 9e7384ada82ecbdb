#pragma once

#include "group.hpp"

namespace mailroom::sql {

/// Leases messages up to the request's credit: the urgent first, then the oldest.
void claim(locked_group& group, const transports::exchange_request& request,
           transports::exchange_reply& reply);

} // namespace mailroom::sql
