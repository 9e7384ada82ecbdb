#pragma once

// Users' own statements and connections.

#include <mailroom/sql/database.hpp>

namespace mailroom::sqlite {

transports::sql_result run_for_user(sqlite3* connection, std::string_view sql,
                                    std::span<const transports::sql_argument> arguments);

void adopt(sqlite3* connection, const std::string& path);

} // namespace mailroom::sqlite
