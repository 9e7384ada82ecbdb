#pragma once

#include "store.hpp"

#include <mailroom/database.hpp>

namespace mailroom::sql {

/// Applies the changes in order, in the transaction that is open.
void update_inbox(session& link, const store& shared, std::span<transports::inbox_change> changes);

} // namespace mailroom::sql
