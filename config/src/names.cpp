#include "names.hpp"

#include "secrets.hpp"
#include "text.hpp"

#include <algorithm>
#include <iterator>

namespace mailroom::detail {
namespace {

// Kubernetes gives every pod such variables for each service, say `mailroom` or `mailroom-worker`.
bool is_service_link(std::string_view name, std::string_view value) {
  constexpr std::string_view port = "_PORT_";
  const auto after_port = name.find(port) == npos ? "" : name.substr(name.find(port) + port.size());
  return name.starts_with("MAILROOM_PORT") || name.ends_with("_SERVICE_HOST") ||
         name.find("_SERVICE_PORT") != npos || (!after_port.empty() && is_digit(after_port[0])) ||
         (name.ends_with("_PORT") && value.find("://") != npos);
}

// Text pasted from a web page has these, and they would turn a name of ours into the user's.
bool has_invisible_space(std::string_view name) {
  constexpr std::array spaces{"\u00A0", "\u200B", "\uFEFF"};
  return std::ranges::any_of(spaces, [&](const char* space) { return name.find(space) != npos; });
}

// After a slip in the syntax a name may run on into its value, which may be a secret.
std::string quote_name(std::string_view name) {
  const auto end = name.find_first_of("=: ");
  return end == npos ? quote(name) : quote(std::string{name.substr(0, end + 1)} + "...");
}

} // namespace

std::array<std::string, 2> variables_for(std::string_view name) {
  std::string without_dashes{name};
  std::erase(without_dashes, '-');
  return {as_variable(name), as_variable(without_dashes)};
}

bool has_our_prefix(std::string_view name) {
  const auto key = relaxed(name);
  return key == "mailroom" || key.starts_with("mailroom.") || key.starts_with("MAILROOM_");
}

catalogue::catalogue(std::vector<setting> schema) : schema_{std::move(schema)} {
  for (const auto& spec : schema_) {
    if (auto pattern = wildcard::in(spec.name))
      wildcards_.emplace_back(std::move(*pattern), keys_.size());
    keys_.push_back(relaxed(spec.name));
  }
}

std::optional<catalogue::match> catalogue::match_wildcard(std::string_view name,
                                                          part_reader read) const {
  // Of `<name>.ttl` and `<name>.miss.ttl`, the one that leaves less to the wildcard.
  std::optional<match> best;
  for (const auto& [pattern, index] : wildcards_)
    if (const auto part = (pattern.*read)(name);
        part && (!best || part->size() < best->part.size()))
      best = {&schema_[index], *part, pattern.with(*part)};
  return best;
}

bool catalogue::is_under_wildcard(std::string_view name) const {
  return std::ranges::any_of(wildcards_, [&](const auto& it) { return it.first.covers(name); });
}

std::optional<setting> catalogue::find(std::string_view name) const {
  if (const auto index = index_of(name))
    return schema_[*index];
  const auto found = match_wildcard(name);
  if (!found)
    return std::nullopt;
  auto spec = *found->spec;
  spec.name = found->name;
  return spec;
}

std::string catalogue::key_of(std::string_view name) const {
  const auto found = match_wildcard(name);
  return found && !index_of(name) ? found->name : relaxed(name);
}

std::string catalogue::key_of_variable(std::string_view variable) const {
  const auto found = match_wildcard(variable, &wildcard::part_of_variable);
  return found ? as_variable(found->name) : std::string{variable};
}

std::optional<std::size_t> catalogue::index_of(std::string_view name) const {
  const auto found = std::ranges::find(keys_, relaxed(name));
  return found == keys_.end() ? std::nullopt : std::optional<std::size_t>{found - keys_.begin()};
}

void catalogue::check_names(const document& written) const {
  for (const auto& it : written) {
    if (has_invisible_space(it.name))
      refuse("{}: the name holds a no-break or zero-width space; retype the line", it.origin);
    if (!has_our_prefix(it.name))
      continue;
    const auto matched = match_wildcard(it.name);
    if (matched && !is_plain_part(matched->part))
      refuse("{}: {} cannot stand for <name> in {}; write one name in full, in letters, digits, "
             "'.', '_', '-' and ':'",
             it.origin, quote_name(matched->part), matched->spec->name);
    if (matched || index_of(it.name))
      continue;
    const auto start = relaxed(it.name) + ".";
    const bool is_heading =
        std::ranges::any_of(keys_, [&](const auto& key) { return key.starts_with(start); });
    // YAML leaves a bare heading when all that was under it is commented out.
    if (it.is_null && (is_heading || is_under_wildcard(it.name)))
      continue;
    if (is_heading)
      refuse("{}: {} is only the start of names such as {}; complete it, and in YAML put a space "
             "after each colon",
             it.origin, quote(it.name), nearest(it.name));
    refuse("{}: {}", it.origin, unknown(it.name));
  }
}

void catalogue::check_variables(const document& environment) const {
  for (const auto& it : environment) {
    const auto name = as_variable(it.name);
    if (!name.starts_with("MAILROOM_") || name.starts_with("MAILROOM_MESSAGE_") ||
        is_service_link(name, it.value))
      continue;
    const auto is_set_by_it = [&](const setting& spec) {
      return std::ranges::count(variables_for(spec.name), name) > 0;
    };
    if (std::ranges::none_of(schema_, is_set_by_it) &&
        !match_wildcard(name, &wildcard::part_of_variable))
      refuse("{}: {} is not a setting; did you mean {}?", it.origin, quote_name(it.name),
             as_variable(nearest(name)));
  }
}

std::string catalogue::unknown(std::string_view name) const {
  return fmt::format("{} is not a setting; did you mean {}?", quote_name(name), nearest(name));
}

std::string catalogue::nearest(std::string_view name) const {
  constexpr std::size_t longest_compared = 300;
  name = name.substr(0, longest_compared);
  const auto bare = [](std::string_view full) {
    const auto variable = as_variable(full);
    std::string_view rest = variable;
    skip(rest, "MAILROOM_");
    return std::string{rest};
  };
  const auto typed = bare(name);
  // A name that only lacks its first parts, as `mailroom.lease` does, is nearer than any typo.
  const auto distance = [&](const std::string& candidate) {
    const auto known = bare(candidate);
    return ("_" + known).ends_with("_" + typed) ? 0 : edit_distance(typed, known);
  };
  std::vector<std::string> candidates;
  for (const auto& spec : schema_) {
    const auto pattern = wildcard::in(spec.name);
    if (!pattern)
      candidates.push_back(spec.name);
    else
      std::ranges::move(pattern->guesses(name), std::back_inserter(candidates));
  }
  return *std::ranges::min_element(candidates, {}, distance);
}

} // namespace mailroom::detail
