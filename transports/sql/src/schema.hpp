#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Brings the tables up to this release's version. Any number of processes may do so at once.
/// Throws needs_repair, having written nothing, if a later release made them.
void migrate(session& link, const database& engine);

bool has_schema(session& link);

/// A later release may take the tables over at any time, so transactions look at the version again.
/// A busy one adds this column to a query that it makes anyway.
#define SCHEMA_VERSION "(SELECT MAX(version) FROM mailroom_schema)"
void require_version(std::int64_t found);
void require_version(session& link);

/// Runs a query that joins the version to some rows, of which there may be none. Its columns are
/// the version, then the row's id or else -1, then any others.
#define VERSION_AND_ROWS(table, columns)                                                           \
  "SELECT v.version, COALESCE(t.id, -1), " columns " FROM mailroom_schema v LEFT JOIN " table      \
  " t ON t.id {in_list} WHERE v.version >= 1"
void read_with_version(session& link, statement sql, std::span<const std::int64_t> ids,
                       const row_reader& reader);

} // namespace mailroom::sql
