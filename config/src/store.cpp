#include "store.hpp"

#include "names.hpp"
#include "text.hpp"

namespace mailroom::detail {

void store::add(const document& source) {
  ++sources_;
  for (const auto& it : source)
    named_[relaxed(it.name)] = {it, sources_};
}

void store::add_environment(const document& variables) {
  ++sources_;
  for (const auto& it : variables) {
    variables_[it.name] = {it, sources_};
    variables_.try_emplace(as_variable(it.name), ranked_property{it, sources_});
  }
}

const ranked_property* store::find_single(std::string_view name) const {
  const ranked_property* best = nullptr;
  const auto consider = [&](const table& among, const std::string& key) {
    const auto found = among.find(key);
    if (found != among.end() && (!best || found->second.strength > best->strength))
      best = &found->second;
  };
  consider(named_, relaxed(name));
  consider(variables_, std::string{name});
  for (const auto& variable : variables_for(name))
    consider(variables_, variable);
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

} // namespace mailroom::detail
