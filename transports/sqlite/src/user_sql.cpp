#include "user_sql.hpp"

#include "handle.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include <filesystem>

namespace mailroom::sqlite {
namespace {

using statement_pointer = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

void check(sqlite3* connection, int code) {
  switch (code & 0xff) {
  case SQLITE_OK:
  case SQLITE_ROW:
  case SQLITE_DONE:
    return;
  case SQLITE_BUSY:
    throw unavailable{sqlite3_errmsg(connection)};
  case SQLITE_FULL:
  case SQLITE_IOERR:
  case SQLITE_CORRUPT:
    throw needs_repair{sqlite3_errmsg(connection)};
  default:
    throw database_error{sqlite3_errmsg(connection)};
  }
}

/// Takes the first statement off the text. Null if there is only space and comment.
statement_pointer take_statement(sqlite3* connection, std::string_view& sql) {
  sqlite3_stmt* made = nullptr;
  const char* rest = nullptr;
  check(connection, sqlite3_prepare_v2(connection, sql.empty() ? "" : sql.data(),
                                       static_cast<int>(sql.size()), &made, &rest));
  sql.remove_prefix(sql.empty() ? 0 : rest - sql.data());
  return {made, sqlite3_finalize};
}

struct binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::monostate) const { return sqlite3_bind_null(statement, index); }
  int operator()(std::int64_t number) const { return sqlite3_bind_int64(statement, index, number); }
  int operator()(double number) const { return sqlite3_bind_double(statement, index, number); }
  // A null pointer would bind NULL.
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(std::span<const std::byte> bytes) const {
    return bytes.empty()
               ? sqlite3_bind_zeroblob(statement, index, 0)
               : sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
  }
};

std::optional<std::string> cell(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL)
    return std::nullopt;
  // SQLite's own spelling keeps only 15 digits.
  if (type == SQLITE_FLOAT)
    return fmt::format("{}", sqlite3_column_double(statement, column));
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return std::string{
      std::string_view{data, static_cast<std::size_t>(sqlite3_column_bytes(statement, column))}};
}

/// Runs no query: a transaction that has read cannot wait for the write lock, and fails instead.
bool has_outbox(sqlite3* connection) {
  sqlite3_stmt* made = nullptr;
  const int code =
      sqlite3_prepare_v2(connection, "SELECT id FROM main.mailroom_outbox", -1, &made, nullptr);
  sqlite3_finalize(made);
  return code == SQLITE_OK;
}

} // namespace

transports::sql_result run_for_user(sqlite3* connection, std::string_view sql,
                                    std::span<const transports::sql_argument> arguments) {
  const auto statement = take_statement(connection, sql);
  if (!statement || sql.find_first_not_of(" \t\r\n;") != std::string_view::npos) {
    if (!statement || take_statement(connection, sql))
      throw database_error{"execute and query take one statement at a time"};
  }
  sql::require_argument_count(sqlite3_bind_parameter_count(statement.get()), arguments.size());
  for (std::size_t index = 0; index < arguments.size(); ++index)
    check(connection,
          std::visit(binder{statement.get(), static_cast<int>(index + 1)}, arguments[index]));

  transports::sql_result result;
  const int width = sqlite3_column_count(statement.get());
  for (int column = 0; column < width; ++column)
    result.columns.emplace_back(sqlite3_column_name(statement.get(), column));
  const auto changed_before = sqlite3_total_changes64(connection);
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement.get())) == SQLITE_ROW)
    for (int column = 0; column < width; ++column)
      result.cells.push_back(cell(statement.get(), column));
  check(connection, code);
  // Otherwise it would tell of an earlier statement.
  if (sqlite3_total_changes64(connection) != changed_before)
    result.changed = sqlite3_changes64(connection);
  return result;
}

void adopt(sqlite3* connection, const std::string& path) {
  const char* theirs = sqlite3_db_filename(connection, "main");
  if (std::error_code missing; !std::filesystem::equivalent(theirs, path, missing))
    throw usage_error{fmt::format("the adopted connection is to '{}', but the outbox is in '{}'; "
                                  "set mailroom.db.url to the same file",
                                  theirs, path)};
  sql::require_user_transaction(sqlite3_get_autocommit(connection) == 0);
  // Its checkpoints could overlap the commits of the user's other connections; ours cannot.
  sqlite3_wal_autocheckpoint(connection, 0);

  // No other connection can make the tables while this one holds the write lock.
  if (has_outbox(connection))
    return;
  const int code =
      sqlite3_exec(connection, sql::schema_script(dialect).c_str(), nullptr, nullptr, nullptr);
  // If it did not hold that lock yet, another may have been quicker.
  if (code != SQLITE_ERROR || !has_outbox(connection))
    check(connection, code);
}

} // namespace mailroom::sqlite
