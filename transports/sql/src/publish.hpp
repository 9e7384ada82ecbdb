#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Appends to the destinations' logs, in the transaction that is open.
std::vector<transports::refusal> publish(session& link,
                                         std::span<const transports::publication* const> batch);

} // namespace mailroom::sql
