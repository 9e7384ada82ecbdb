#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Only reads.
std::vector<destination_status> inspect(session& link);

} // namespace mailroom::sql
