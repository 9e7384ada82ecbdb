#include <mailroom/sql/database.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sql {

std::string dialect::render(std::string_view sql) const {
  using fmt::arg;
  return fmt::format(fmt::runtime(sql), arg("serial_key", serial_key), arg("name", name),
                     arg("bytes", bytes), arg("short_bytes", short_bytes), arg("text", text),
                     arg("new_id", new_id), arg("now", now), arg("tune_outbox", tune_outbox),
                     arg("or_lock_id", or_lock_id), arg("integer", integer), arg("table", table),
                     arg("keyed_table", keyed_table), arg("only_due", only_due),
                     arg("tune_chunks", tune_chunks), arg("tune_slices", tune_slices),
                     arg("for_update", for_update), arg("in_list", in_list),
                     arg("if_name_free", if_name_free), arg("has_schema", has_schema));
}

std::optional<std::size_t> statement::insert_head() const {
  const std::string_view sql = text;
  return sql.starts_with("INSERT") ? std::optional{sql.rfind("VALUES")} : std::nullopt;
}

void session::run_each(statement sql, std::span<const value> parameters, const row_reader& reader) {
  const auto runs = sql.arity == 0 ? 1 : parameters.size() / sql.arity;
  const auto is_empty_list = [](const value& parameter) {
    const auto* list = std::get_if<any_of>(&parameter);
    return list != nullptr && list->numbers.empty();
  };
  if (runs > 0 && std::ranges::none_of(parameters.first(sql.arity), is_empty_list))
    execute(sql, parameters, runs, reader);
}

std::vector<transports::sql_argument> as_arguments(std::span<const value> values) {
  std::vector<transports::sql_argument> arguments;
  for (const auto& next : values) {
    if (const auto* bytes = std::get_if<blob>(&next))
      arguments.emplace_back(std::as_bytes(std::span{bytes->bytes}));
    else if (const auto* text = std::get_if<std::string_view>(&next))
      arguments.emplace_back(*text);
    else
      arguments.emplace_back(std::get<std::int64_t>(next));
  }
  return arguments;
}

void require_argument_count(std::size_t parameters, std::size_t arguments) {
  if (parameters != arguments)
    throw database_error{fmt::format("the statement has {} parameters and was given {} arguments; "
                                     "write a ? for each",
                                     parameters, arguments)};
}

void require_user_transaction(bool is_open) {
  if (!is_open)
    throw usage_error{"the adopted connection is not inside a live transaction; begin one first, "
                      "or call app.send"};
}

} // namespace mailroom::sql
