#pragma once

#include <mailroom/detail/clock_watch.hpp>
#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Returns due messages and lapsed leases to their groups, and forgets abandoned groups. It makes
/// its own transactions, and writes nothing when nothing is due.
transports::upkeep move_due(session& link, duration lease, detail::clock_watch& clock);

} // namespace mailroom::sql
