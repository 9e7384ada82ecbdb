#include <mailroom/sql/database.hpp>

#include <fmt/format.h>

namespace mailroom::sql {

std::string dialect::render(std::string_view text) const {
  using fmt::arg;
  return fmt::format(fmt::runtime(text), arg("serial_key", serial_key), arg("name", name),
                     arg("bytes", bytes), arg("keyed_table", keyed_table),
                     arg("only_due", only_due), arg("for_update", for_update),
                     arg("if_name_free", if_name_free), arg("has_schema", has_schema));
}

} // namespace mailroom::sql
