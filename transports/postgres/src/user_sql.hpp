#pragma once

// Users' own statements.

#include <mailroom/sql/database.hpp>

#include <libpq-fe.h>

namespace mailroom::postgres {

/// The statement with `$1`, `$2`... for each `?` outside quotes and comments, and `?` for `??`.
std::string with_numbered_parameters(std::string_view sql, std::size_t& count);

/// A statement with its arguments as libpq takes them. Text is sent untyped, so that the server
/// reads it as whatever the statement needs there.
class user_statement {
public:
  user_statement(std::string_view sql, std::span<const transports::sql_argument> arguments);

  /// Calls PQexecParams or PQsendQueryParams.
  template <class Send>
  auto send(Send send, PGconn* connection) const {
    return send(connection, text_.c_str(), static_cast<int>(values_.size()), types_.data(),
                values_.data(), lengths_.data(), formats_.data(), 0);
  }

private:
  std::string text_;
  std::vector<std::string> spelled_;
  std::vector<Oid> types_;
  std::vector<const char*> values_;
  std::vector<int> lengths_;
  std::vector<int> formats_;
};

transports::sql_result read_result(PGresult* rows);

} // namespace mailroom::postgres
