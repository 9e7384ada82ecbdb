#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Brings the tables up to this release's version. Any number of processes may do so at once.
/// Throws needs_repair, having written nothing, if a later release made them.
void migrate(session& link, const database& engine);

bool has_schema(session& link);

} // namespace mailroom::sql
