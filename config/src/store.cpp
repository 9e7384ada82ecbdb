#include "store.hpp"

#include "text.hpp"

#include <set>

namespace mailroom::detail {

void store::add(const document& source) {
  ++sources_;
  for (const auto& it : source)
    named_[known_->key_of(it.name)] = {it, sources_};
}

void store::add_environment(const document& variables) {
  ++sources_;
  for (const auto& it : variables) {
    variables_[it.name] = {it, sources_};
    variables_.try_emplace(known_->key_of_variable(as_variable(it.name)),
                           ranked_property{it, sources_});
  }
}

const ranked_property* store::find_single(std::string_view name) const {
  const ranked_property* best = nullptr;
  const auto consider = [&](const table& among, const std::string& key) {
    const auto found = among.find(key);
    if (found != among.end() && (!best || found->second.strength > best->strength))
      best = &found->second;
  };
  consider(named_, known_->key_of(name));
  consider(variables_, std::string{name});
  for (const auto& variable : variables_for(name))
    consider(variables_, known_->key_of_variable(variable));
  return best;
}

std::optional<ranked_property> store::find(std::string_view name) const {
  const auto item = [&](int index) { return find_single(fmt::format("{}[{}]", name, index)); };
  const auto* single = find_single(name);
  const auto* first = item(0);
  if (!first || (single && single->strength >= first->strength))
    return single ? std::optional{*single} : std::nullopt;
  // A list replaces a weaker one whole, however long that is.
  auto list = *first;
  for (int index = 1;; ++index) {
    const auto* next = item(index);
    if (!next || next->strength != list.strength)
      return list;
    list.value.append(",").append(next->value);
  }
}

std::vector<std::string> store::parts_for(const wildcard& pattern) const {
  std::set<std::string> named;
  for (const auto& [key, value] : named_)
    if (const auto part = pattern.part_of(key); part && pattern.with(*part) == key)
      named.insert(*part);
  std::set<std::string> in_variables;
  for (const auto& [key, value] : variables_)
    if (const auto part = pattern.part_of_variable(key); part && !named.contains(*part))
      in_variables.insert(*part);
  std::vector<std::string> parts{in_variables.begin(), in_variables.end()};
  parts.insert(parts.end(), named.begin(), named.end());
  return parts;
}

} // namespace mailroom::detail
