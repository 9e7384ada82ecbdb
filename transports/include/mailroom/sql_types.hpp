#pragma once

// What passes between a user's own SQL and an engine.

#include <mailroom/error.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

struct pg_conn;  // PGconn
struct sqlite3;  // sqlite3
struct st_mysql; // MariaDB Connector/C's MYSQL

namespace mailroom {

/// The engine refused a statement or a commit. The text is the engine's own.
class database_error : public error {
public:
  using error::error;
};

/// A client library's connection. It converts to that library's pointer type.
class native_handle {
public:
  template <class Connection>
    requires std::is_constructible_v<std::variant<pg_conn*, sqlite3*, st_mysql*>, Connection*>
  native_handle(Connection* connection) : connection_{connection} {}

  /// Throws usage_error for another engine's type.
  template <class Connection>
  Connection* as() const {
    const auto* found = std::get_if<Connection*>(&connection_);
    if (found == nullptr || *found == nullptr)
      throw usage_error{"that handle is null, or is not of the engine that mailroom.db.url names"};
    return *found;
  }

  operator pg_conn*() const { return as<pg_conn>(); }
  operator sqlite3*() const { return as<sqlite3>(); }
  operator st_mysql*() const { return as<st_mysql>(); }

private:
  std::variant<pg_conn*, sqlite3*, st_mysql*> connection_;
};

namespace transports {

using sql_argument = std::variant<std::monostate, std::int64_t, double, std::string_view,
                                  std::span<const std::byte>>;

struct sql_result {
  std::vector<std::string> columns;
  std::vector<std::optional<std::string>> cells; // Row after row; numbers are spelled out.
  std::int64_t changed = 0;
};

} // namespace transports
} // namespace mailroom
