#pragma once

#include <mailroom/sql/database.hpp>

struct st_mysql_stmt;

namespace mailroom::mysql {

/// Throws for the connector's error code and text.
using failure_reporter = std::function<void(unsigned, std::string_view)>;

/// A statement whose arguments are sent apart from its text.
class prepared_statement {
public:
  prepared_statement(st_mysql* connection, std::string_view sql, failure_reporter fail);

  transports::sql_result run(std::span<const transports::sql_argument> arguments);

private:
  struct closer {
    void operator()(st_mysql_stmt* statement) const;
  };

  void require(bool succeeded) const;

  std::unique_ptr<st_mysql_stmt, closer> statement_;
  failure_reporter fail_;
};

} // namespace mailroom::mysql
