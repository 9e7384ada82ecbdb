#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::mysql {

/// Throws for the connector's error code and text.
using failure_reporter = std::function<void(unsigned, std::string_view)>;

/// Runs one statement with its arguments sent apart from the text.
transports::sql_result run_prepared(st_mysql* connection, std::string_view sql,
                                    std::span<const transports::sql_argument> arguments,
                                    const failure_reporter& fail);

} // namespace mailroom::mysql
