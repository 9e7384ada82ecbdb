#include <mailroom/rows.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace mailroom {

std::size_t row::index_of(std::string_view column) const {
  const auto& names = result_->columns;
  const auto found = std::ranges::find(names, column);
  if (found == names.end())
    throw database_error{
        fmt::format("the result has no column '{}'; it has {}", column, fmt::join(names, ", "))};
  return found - names.begin();
}

const std::optional<std::string>& row::cell(std::size_t column) const {
  if (column >= result_->columns.size())
    throw database_error{fmt::format("the result has no column {}; it has {}, counted from 0",
                                     column, result_->columns.size())};
  return result_->cells[first_cell_ + column];
}

const std::string& row::text(std::size_t column) const {
  const auto& found = cell(column);
  if (!found)
    refuse(column, "is NULL; ask for a std::optional");
  return *found;
}

std::int64_t row::integer(std::size_t column) const {
  const std::string_view digits = text(column);
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), number);
  // A decimal such as 12.00 is whole too.
  const std::string_view rest{end, digits.end()};
  const bool is_whole =
      rest.empty() || (rest.front() == '.' && rest.find_first_not_of('0', 1) == rest.npos);
  if (failure != std::errc{} || !is_whole)
    refuse(column, "is not a 64-bit integer");
  return number;
}

double row::real(std::size_t column) const {
  const std::string_view digits = text(column);
  double number = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), number);
  if (failure != std::errc{} || end != digits.end())
    refuse(column, "is not a number");
  return number;
}

void row::refuse(std::size_t column, std::string_view why) const {
  throw database_error{fmt::format("the value in column '{}' {}", result_->columns[column], why)};
}

} // namespace mailroom
