#include "resolver.hpp"

#include "secrets.hpp"
#include "text.hpp"

#include <boost/locale/encoding_utf.hpp>

#include <algorithm>
#include <utility>

namespace mailroom::detail {
namespace {

constexpr std::size_t deepest_placeholder = 32;
constexpr std::size_t budget = 4 << 20;
constexpr std::size_t lookup_cost = 256; // So that empty values cannot multiply for free.

// The first `wanted` that is outside all braces.
std::size_t find_outer(std::string_view text, char wanted) {
  std::size_t open = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == wanted && open == 0)
      return at;
    if (text[at] == '{')
      ++open;
    else if (text[at] == '}' && open > 0)
      --open;
  }
  return npos;
}

bool is_utf8(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char>(text) == text;
}

} // namespace

std::optional<resolved> resolver::find(std::string_view name) {
  const auto key = known_.key_of(name);
  if (std::ranges::count(open_names_, key) > 0)
    fail(fmt::format("placeholders lead from {} back to itself; break the cycle", quote(name)));
  open_names_.push_back(key);
  std::optional<resolved> result;
  if (const auto spec = known_.find(name)) {
    saw_secret_ |= spec->secret;
    result = find_setting(*spec);
  } else if (const auto found = written_.find(name)) {
    saw_secret_ |= looks_secret(name);
    result = fill_in(*found);
  }
  open_names_.pop_back();
  if (result)
    result->holds_secret = saw_secret_;
  return result;
}

std::optional<std::string> resolver::find_text(std::string_view name) {
  auto found = find(name);
  return found ? std::optional{std::move(found->text)} : std::nullopt;
}

std::optional<std::pair<ranked_property, duration>> resolver::written(const setting& spec) const {
  std::optional<std::pair<ranked_property, duration>> best;
  const auto consider = [&](const setting_alias& spelling) {
    auto found = written_.find(spelling.name);
    if (found && (!best || found->strength > best->first.strength))
      best.emplace(std::move(*found), spelling.bare_unit);
  };
  consider({spec.name});
  std::ranges::for_each(spec.aliases, consider);
  return best;
}

resolved resolver::find_setting(const setting& spec) {
  if (const auto found = written(spec)) {
    auto result = fill_in(found->first);
    result.bare_unit = found->second;
    return result;
  }
  const auto read = [this](std::string_view name) { return find_text(name); };
  if (const auto derived = spec.derive ? spec.derive(read) : std::nullopt)
    return {derived->value, spec.name, derived->origin};
  return {spec.default_value, spec.name, "default"};
}

resolved resolver::fill_in(const property& found) {
  const auto* outer = std::exchange(reading_, &found);
  if (found.in_file && !is_utf8(found.value))
    fail("the value is not UTF-8; save the file as UTF-8");
  resolved result{expand(found.value), found.name, found.origin};
  reading_ = outer;
  return result;
}

std::string resolver::expand(std::string_view text) {
  spent_ += depth_ > 0 ? text.size() + lookup_cost : 0;
  if (++depth_ > deepest_placeholder || spent_ > budget)
    fail(fmt::format("placeholders nest over {} deep or grow past {} MiB; use fewer",
                     deepest_placeholder, budget >> 20));
  std::string result;
  for (auto start = text.find("${"); start != npos; start = text.find("${")) {
    const auto before = text.substr(0, start);
    text.remove_prefix(start + 2);
    if (before.ends_with('\\')) {
      result.append(before.substr(0, start - 1)).append("${");
    } else if (const auto end = find_outer(text, '}'); end != npos) {
      result.append(before).append(substitute(text.substr(0, end)));
      text.remove_prefix(end + 1);
    } else if (reading_ && looks_secret(reading_->name)) {
      // A generated password may hold "${" by chance.
      result.append(before).append("${");
      break;
    } else {
      fail(R"(a placeholder is not closed; add its '}', or write \${ for the plain text)");
    }
  }
  --depth_;
  return result.append(text);
}

std::string resolver::substitute(std::string_view placeholder) {
  const auto colon = find_outer(placeholder, ':');
  const std::string name{trim(expand(placeholder.substr(0, colon)))};
  if (auto found = find_text(name))
    return std::move(*found);
  if (colon == npos)
    fail(fmt::format("the placeholder {} has no value; set it, or write ${{NAME:default}}",
                     quote(name)));
  saw_secret_ |= looks_secret(name);
  return expand(placeholder.substr(colon + 1));
}

void resolver::fail(std::string_view why) const {
  if (reading_)
    refuse("{}: {}: {}", reading_->origin, reading_->name, why);
  refuse("{}", why);
}

typed_value checked(const setting& spec, const resolved& found) {
  try {
    return convert(spec, found.text, found.bare_unit);
  } catch (const usage_error& failure) {
    // Errors about a URL never repeat it.
    if (found.holds_secret && spec.type != setting_type::url)
      refuse("{}: {}: the value, which is secret, does not fit; expected {}", found.origin,
             found.name, accepted_values(spec));
    refuse("{}: {}: {}", found.origin, found.name, failure.what());
  }
}

} // namespace mailroom::detail
