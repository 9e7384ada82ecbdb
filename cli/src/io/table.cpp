#include "io/table.hpp"

#include "io/output.hpp"
#include "io/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::cli {
namespace {

constexpr std::size_t most_rows_held = 1000;

std::size_t characters_in(const std::string& text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_character));
}

} // namespace

table::table(row headings) : widths_(headings.size()) {
  add(std::move(headings));
}

void table::add(row cells) {
  for (std::size_t column = 0; column < cells.size(); ++column) {
    cells[column] = printable(cells[column]);
    widths_[column] = std::max(widths_[column], characters_in(cells[column]));
  }
  rows_.push_back(std::move(cells));
  if (rows_.size() == most_rows_held)
    flush();
}

void table::flush() {
  std::string text;
  for (const auto& cells : rows_) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      text += fmt::format("{:<{}}  ", cells[column], widths_[column]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  rows_.clear();
  print(text);
}

} // namespace mailroom::cli
