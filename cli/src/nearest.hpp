#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::cli {

/// How many letters are left of the longer word, without the start and the end that both share.
inline std::size_t difference(std::string_view typed, std::string_view known) {
  const auto same = [](unsigned char left, unsigned char right) {
    return std::tolower(left) == std::tolower(right);
  };
  while (!typed.empty() && !known.empty() && same(typed.front(), known.front())) {
    typed.remove_prefix(1);
    known.remove_prefix(1);
  }
  while (!typed.empty() && !known.empty() && same(typed.back(), known.back())) {
    typed.remove_suffix(1);
    known.remove_suffix(1);
  }
  return std::max(typed.size(), known.size());
}

/// The name that `typed` is most likely a slip for, if it is close to any.
inline std::optional<std::string> nearest(std::string_view typed,
                                          const std::vector<std::string>& names) {
  const auto best = std::ranges::min_element(
      names, {}, [&](const std::string& name) { return difference(typed, name); });
  if (best == names.end() || 2 * difference(typed, *best) > best->size())
    return std::nullopt;
  return *best;
}

} // namespace mailroom::cli
