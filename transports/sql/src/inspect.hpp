#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Only reads.
std::vector<destination_status> inspect(session& link, std::string_view only);

} // namespace mailroom::sql
