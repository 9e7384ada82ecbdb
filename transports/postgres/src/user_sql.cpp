#include "user_sql.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>

namespace mailroom::postgres {
namespace {

constexpr Oid bytea_oid = 17;
constexpr Oid boolean = 16;

bool in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter < 0;
}

std::size_t through(std::string_view sql, std::string_view closer, std::size_t from) {
  const auto found = sql.find(closer, from);
  return found == std::string_view::npos ? sql.size() : found + closer.size();
}

/// The length of the quotation, comment or word that the text starts with, or else 1.
std::size_t token_size(std::string_view sql) {
  std::size_t end = 1;
  if (sql.starts_with("E'") || sql.starts_with("e'")) {
    for (end = 2; end < sql.size() && (sql[end] != '\'' || sql.substr(end, 2) == "''"); ++end)
      end += sql[end] == '\\' || sql[end] == '\'' ? 1 : 0;
    return std::min(end + 1, sql.size());
  }
  if (sql.front() == '\'' || sql.front() == '"')
    return through(sql, sql.substr(0, 1), 1);
  if (sql.starts_with("--"))
    return through(sql, "\n", 2);
  if (sql.starts_with("/*")) {
    end = 2;
    for (int depth = 1; depth > 0 && end < sql.size();) {
      const int change = sql.substr(end, 2) == "/*" ? 1 : sql.substr(end, 2) == "*/" ? -1 : 0;
      depth += change;
      end += change != 0 ? 2 : 1;
    }
    return end;
  }
  const bool is_word = in_word(sql.front());
  if (is_word || sql.front() == '$')
    while (end < sql.size() && (in_word(sql[end]) || (is_word && sql[end] == '$')))
      ++end;
  if (sql.front() == '$' && end < sql.size() && sql[end] == '$')
    return through(sql, sql.substr(0, end + 1), end + 1);
  return end;
}

std::string decoded(const PGresult* rows, int row, int column) {
  const char* text = PQgetvalue(rows, row, column);
  if (PQftype(rows, column) == boolean)
    return *text == 't' ? "1" : "0";
  if (PQftype(rows, column) != bytea_oid)
    return text;
  std::size_t size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes{
      PQunescapeBytea(reinterpret_cast<const unsigned char*>(text), &size), PQfreemem};
  if (!bytes)
    throw std::bad_alloc{};
  return {reinterpret_cast<const char*>(bytes.get()), size};
}

} // namespace

std::string with_numbered_parameters(std::string_view sql, std::size_t& count) {
  std::string numbered;
  for (std::size_t size = 0; !sql.empty(); sql.remove_prefix(size)) {
    size = sql.starts_with("??") ? 2 : token_size(sql);
    if (sql.front() != '?')
      numbered += sql.substr(0, size);
    else
      numbered += size == 2 ? "?" : fmt::format(" ${} ", ++count);
  }
  return numbered;
}

user_statement::user_statement(std::string_view sql,
                               std::span<const transports::sql_argument> arguments) {
  std::size_t count = 0;
  text_ = with_numbered_parameters(sql, count);
  sql::require_argument_count(count, arguments.size());
  spelled_.reserve(count);
  for (const auto& next : arguments) {
    auto& spelled = spelled_.emplace_back();
    const auto* bytes = std::get_if<std::span<const std::byte>>(&next);
    if (bytes != nullptr)
      spelled.assign(reinterpret_cast<const char*>(bytes->data()), bytes->size());
    else if (const auto* text = std::get_if<std::string_view>(&next))
      spelled = *text;
    else if (const auto* whole = std::get_if<std::int64_t>(&next))
      spelled = std::to_string(*whole);
    else if (const auto* real = std::get_if<double>(&next))
      spelled = fmt::format("{}", *real);
    // libpq would silently end the text there.
    if (bytes == nullptr && spelled.find('\0') != std::string::npos)
      throw database_error{"PostgreSQL cannot store a NUL in text; pass it as a span of bytes"};
    types_.push_back(bytes != nullptr ? bytea_oid : 0);
    values_.push_back(std::holds_alternative<std::monostate>(next) ? nullptr : spelled.c_str());
    lengths_.push_back(static_cast<int>(spelled.size()));
    formats_.push_back(bytes != nullptr ? 1 : 0);
  }
}

transports::sql_result read_result(PGresult* rows) {
  transports::sql_result result;
  for (int column = 0; column < PQnfields(rows); ++column)
    result.columns.emplace_back(PQfname(rows, column));
  for (int row = 0; row < PQntuples(rows); ++row)
    for (int column = 0; column < PQnfields(rows); ++column)
      result.cells.push_back(PQgetisnull(rows, row, column) != 0
                                 ? std::nullopt
                                 : std::optional{decoded(rows, row, column)});
  if (!std::string_view{PQcmdStatus(rows)}.starts_with("SELECT")) {
    const std::string_view changed = PQcmdTuples(rows);
    std::from_chars(changed.data(), changed.data() + changed.size(), result.changed);
  }
  return result;
}

} // namespace mailroom::postgres
