#include "wildcard.hpp"

#include "names.hpp"
#include "text.hpp"

#include <algorithm>

namespace mailroom::detail {
namespace {

/// The position of the nth of `separators`, or npos.
std::size_t find_nth(std::string_view text, std::string_view separators, std::ptrdiff_t count) {
  auto at = text.find_first_of(separators);
  while (--count > 0 && at != npos)
    at = text.find_first_of(separators, at + 1);
  return at;
}

std::string_view unbracketed(std::string_view part) {
  return part.ends_with(']') && skip(part, "[") ? part.substr(0, part.size() - 1) : part;
}

/// What follows as many parts as `start` has.
std::string_view after_start(std::string_view name, std::string_view start,
                             std::string_view separators) {
  const auto end = find_nth(name, separators, std::ranges::count(start, separators.front()));
  return end == npos ? "" : name.substr(name[end] == '[' ? end : end + 1);
}

} // namespace

std::optional<wildcard> wildcard::in(std::string_view name) {
  constexpr std::string_view mark = ".<name>";
  const auto at = name.find(mark);
  if (at == npos)
    return std::nullopt;
  return wildcard{name.substr(0, at + 1), name.substr(at + mark.size())};
}

std::string wildcard::with(std::string_view part) const {
  return fmt::format("{}{}{}", before_, part, after_);
}

std::optional<std::string> wildcard::part_of(std::string_view name) const {
  const auto key = relaxed(name);
  if (!key.starts_with(relaxed(before_)) || !key.ends_with(relaxed(after_)))
    return std::nullopt;
  const auto rest = after_start(name, before_, ".[");
  const auto end =
      after_.empty()
          ? rest.size()
          : find_nth(rest, ".",
                     std::ranges::count(rest, '.') - std::ranges::count(after_, '.') + 1);
  if (end == npos || relaxed(rest.substr(end)) != relaxed(after_))
    return std::nullopt;
  const auto part = unbracketed(rest.substr(0, end));
  return part.empty() ? std::nullopt : std::optional{std::string{part}};
}

std::optional<std::string> wildcard::part_of_variable(std::string_view variable) const {
  for (const auto& start : variables_for(before_))
    for (const auto& end : variables_for(after_))
      if (auto rest = variable;
          skip(rest, start) && rest.size() > end.size() && rest.ends_with(end))
        return lower(rest.substr(0, rest.size() - end.size()));
  return std::nullopt;
}

bool wildcard::covers(std::string_view name) const {
  return relaxed(name).starts_with(relaxed(before_)) || name.starts_with(as_variable(before_));
}

std::vector<std::string> wildcard::guesses(std::string_view name) const {
  const bool is_variable = name.find('.') == npos;
  const auto rest =
      is_variable ? after_start(name, as_variable(before_), "_") : after_start(name, before_, ".[");
  std::vector<std::string> names;
  for (std::size_t end = 1; end <= rest.size(); ++end)
    if (end == rest.size() || rest[end] == (is_variable ? '_' : '.'))
      if (const auto part = unbracketed(rest.substr(0, end)); is_plain_part(part))
        names.push_back(with(part));
  if (names.empty())
    names.push_back(with("<name>"));
  return names;
}

bool is_plain_part(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, [](char c) {
    return is_letter(c) || is_digit(c) || std::string_view{"._-:"}.find(c) != npos;
  });
}

} // namespace mailroom::detail
