#include "prepared.hpp"

#include <fmt/format.h>
#include <mysql.h>

#include <array>

namespace mailroom::mysql {
namespace {

// The connector only reads through these pointers.
struct binder {
  MYSQL_BIND& bound;

  void set(enum_field_types type, const void* data, std::size_t size = 0) const {
    bound.buffer_type = type;
    bound.buffer = const_cast<void*>(data != nullptr ? data : "");
    bound.buffer_length = size;
  }
  void operator()(std::monostate) const { set(MYSQL_TYPE_NULL, nullptr); }
  void operator()(const std::int64_t& number) const { set(MYSQL_TYPE_LONGLONG, &number); }
  void operator()(const double& number) const { set(MYSQL_TYPE_DOUBLE, &number); }
  void operator()(std::string_view text) const { set(MYSQL_TYPE_STRING, text.data(), text.size()); }
  void operator()(std::span<const std::byte> bytes) const {
    set(MYSQL_TYPE_LONG_BLOB, bytes.data(), bytes.size());
  }
};

struct column {
  // Room for any number or date, which the connector spells out only into a buffer that it fits.
  std::array<char, 128> start{};
  double real = 0;
  unsigned long size = 0;
  my_bool is_null = 0;
};

/// False if a call failed.
bool read_rows(MYSQL_STMT* statement, transports::sql_result& result) {
  const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> shape{
      mysql_stmt_result_metadata(statement), mysql_free_result};
  if (!shape)
    return mysql_stmt_errno(statement) == 0;
  const auto width = mysql_num_fields(shape.get());
  std::vector<column> columns(width);
  std::vector<MYSQL_BIND> bound(width);
  for (unsigned index = 0; index < width; ++index) {
    const auto* field = mysql_fetch_field_direct(shape.get(), index);
    result.columns.emplace_back(field->name);
    auto& into = columns[index];
    if (field->type == MYSQL_TYPE_DOUBLE)
      binder{bound[index]}(into.real);
    else
      binder{bound[index]}.set(MYSQL_TYPE_STRING, into.start.data(), into.start.size());
    bound[index].length = &into.size;
    bound[index].is_null = &into.is_null;
  }
  if (mysql_stmt_bind_result(statement, bound.data()) != 0)
    return false;

  int status = 0;
  while ((status = mysql_stmt_fetch(statement)) == 0 || status == MYSQL_DATA_TRUNCATED) {
    for (unsigned index = 0; index < width; ++index) {
      auto& cell = result.cells.emplace_back();
      const auto& from = columns[index];
      if (from.is_null != 0)
        continue;
      if (bound[index].buffer_type == MYSQL_TYPE_DOUBLE) {
        cell = fmt::format("{}", from.real);
      } else if (from.size < from.start.size()) {
        cell.emplace(from.start.data(), from.size);
      } else {
        MYSQL_BIND whole{};
        cell.emplace(from.size, '\0');
        binder{whole}.set(MYSQL_TYPE_STRING, cell->data(), cell->size());
        if (mysql_stmt_fetch_column(statement, &whole, index, 0) != 0)
          return false;
      }
    }
  }
  return status == MYSQL_NO_DATA;
}

} // namespace

void prepared_statement::closer::operator()(MYSQL_STMT* statement) const {
  mysql_stmt_close(statement);
}

prepared_statement::prepared_statement(MYSQL* connection, std::string_view sql,
                                       failure_reporter fail)
    : statement_{mysql_stmt_init(connection)}, fail_{std::move(fail)} {
  if (!statement_)
    throw std::bad_alloc{};
  require(mysql_stmt_prepare(statement_.get(), sql.data(), sql.size()) == 0);
}

void prepared_statement::require(bool succeeded) const {
  if (!succeeded)
    fail_(mysql_stmt_errno(statement_.get()), mysql_stmt_error(statement_.get()));
}

transports::sql_result
prepared_statement::run(std::span<const transports::sql_argument> arguments) {
  auto* statement = statement_.get();
  sql::require_argument_count(mysql_stmt_param_count(statement), arguments.size());

  std::vector<MYSQL_BIND> bound(arguments.size());
  for (std::size_t index = 0; index < arguments.size(); ++index)
    std::visit(binder{bound[index]}, arguments[index]);
  require(mysql_stmt_bind_param(statement, bound.data()) == 0 &&
          mysql_stmt_execute(statement) == 0);

  transports::sql_result result;
  require(read_rows(statement, result));
  if (result.columns.empty())
    result.changed = static_cast<std::int64_t>(mysql_stmt_affected_rows(statement));
  // A stored procedure ends with one more result, which would stand in the next statement's way.
  while (mysql_stmt_more_results(statement) != 0) {
    require(mysql_stmt_next_result(statement) <= 0);
    transports::sql_result unwanted;
    require(read_rows(statement, unwanted));
  }
  return result;
}

} // namespace mailroom::mysql
