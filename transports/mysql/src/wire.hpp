#pragma once

#include "prepared.hpp"

#include <mailroom/sql/server_terms.hpp>

#include <memory>

namespace mailroom::mysql {

/// Throws usage_error for a URL that the connector could not be given.
transports::server_access check_url(const url& address);

/// Whether a statement run now would be part of a transaction.
bool in_transaction(st_mysql* connection);

/// A MariaDB Connector/C connection on which nothing waits past a deadline.
class wire {
public:
  wire(const transports::server_access& access, instant deadline);

  void set_deadline(instant deadline) { deadline_ = deadline; }

  /// Appends the value as a literal.
  void append_literal(std::string& out, const sql::value& parameter) const;
  /// Runs statements joined by semicolons in one round trip, stopping at the first that fails. The
  /// reader gets the rows of those from `first_read` on.
  void run(std::string_view statements, std::size_t first_read = 0,
           const sql::row_reader& reader = {});
  /// It runs by the deadline that was in force at the last call of lend().
  prepared_statement prepare(std::string_view sql);
  /// From now on, a statement that the server refuses throws database_error.
  void serve_user() { serves_user_ = true; }
  /// Lets other code on this thread use the connection, until the deadline.
  st_mysql* lend();
  /// True if the last failure was only that a table or an index exists already.
  bool found_existing() const;

private:
  struct closer {
    void operator()(st_mysql* connection) const;
  };

  bool connect(const endpoint& host, bool encrypted);
  [[noreturn]] void fail() const;
  [[noreturn]] void fail(unsigned code, std::string_view cause) const;

  const transports::server_access& access_;
  instant deadline_;
  std::unique_ptr<st_mysql, closer> connection_;
  bool serves_user_ = false;
};

} // namespace mailroom::mysql
