#include <mailroom/sql/database.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sql {

std::string dialect::render(std::string_view text) const {
  using fmt::arg;
  return fmt::format(fmt::runtime(text), arg("serial_key", serial_key), arg("name", name),
                     arg("bytes", bytes), arg("integer", integer), arg("table", table),
                     arg("keyed_table", keyed_table), arg("only_due", only_due),
                     arg("tune_chunks", tune_chunks), arg("tune_slices", tune_slices),
                     arg("for_update", for_update), arg("in_list", in_list),
                     arg("if_name_free", if_name_free), arg("has_schema", has_schema));
}

std::optional<std::size_t> statement::insert_head() const {
  const std::string_view sql = text;
  if (!sql.starts_with("INSERT") || !sql.ends_with("?)"))
    return std::nullopt;
  return sql.rfind("VALUES");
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

} // namespace mailroom::sql
