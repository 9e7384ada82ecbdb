#pragma once

#include <mailroom/sql/server_terms.hpp>

#include <memory>

struct st_mysql;

namespace mailroom::mysql {

/// Throws usage_error for a URL that the connector could not be given.
transports::server_access check_url(const url& address);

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
  /// Sends the parameters apart from the text, where escaping cannot double their size.
  void run_prepared(std::string_view statement, std::span<const sql::value> parameters);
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
};

} // namespace mailroom::mysql
