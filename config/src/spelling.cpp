#include <mailroom/spelling.hpp>

#include "text.hpp"

#include <algorithm>
#include <numeric>

namespace mailroom {

using namespace detail;

std::string relaxed(std::string_view name) {
  if (std::ranges::none_of(name, [](char c) { return is_lower(c) || c == '.'; }))
    return std::string{name};
  std::string key;
  for (const char c : lower(name)) {
    if (c == '[' && !key.empty() && !key.ends_with('.'))
      key += '.';
    else if (c != '-' && c != '_' && c != '[' && c != ']')
      key += c;
  }
  return key;
}

std::string as_variable(std::string_view name) {
  auto variable = upper(name);
  std::erase(variable, ']');
  std::ranges::replace_if(
      variable, [](char c) { return c == '.' || c == '-' || c == '[' || c == ':'; }, '_');
  // Spring writes `a[0]` as A_0_ too.
  if (variable.size() > 1 && variable.ends_with('_') && is_digit(variable[variable.size() - 2]))
    variable.pop_back();
  return variable;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    auto diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const auto replaced = diagonal + (c == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

std::optional<std::string> nearest(std::string_view typed, const std::vector<std::string>& names) {
  const auto distance = [slip = lower(typed)](const std::string& name) {
    return edit_distance(slip, lower(name));
  };
  const auto best = std::ranges::min_element(names, {}, distance);
  if (best == names.end() || 2 * distance(*best) > best->size())
    return std::nullopt;
  return *best;
}

} // namespace mailroom
