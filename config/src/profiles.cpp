#include "profiles.hpp"

#include "secrets.hpp"
#include "store.hpp"
#include "text.hpp"

#include <algorithm>
#include <iterator>

namespace mailroom::detail {
namespace {

constexpr std::size_t most_profiles = 64;
constexpr int deepest_profile = 32;

// A slip in a profile's name would otherwise select nothing, and say nothing.
void check_name(std::string_view name, std::string_view where) {
  const auto is_plain = [](char c) { return is_letter(c) || is_digit(c); };
  const auto is_allowed = [&](char c) {
    return is_plain(c) || std::string_view{"-_.+@"}.find(c) != npos;
  };
  if (!is_plain(name.front()) || !is_plain(name.back()) || !std::ranges::all_of(name, is_allowed))
    refuse("{}: {} is not a profile's name; use ASCII letters and digits, with - _ . + or @ "
           "between them",
           where, quote(name));
}

// Evaluates `prod & (eu | !test)`. A comma is an "or".
class profile_expression {
public:
  profile_expression(const property& gate, const std::vector<std::string>& active)
      : gate_{gate}, active_{active}, rest_{gate.value} {}

  bool holds() {
    const bool result = any_of(0);
    if (!trim(rest_).empty())
      fail();
    return result;
  }

private:
  bool next_is(std::string_view symbol) {
    rest_ = trim(rest_);
    return skip(rest_, symbol);
  }

  bool any_of(int depth) {
    bool result = all_of(depth);
    while (next_is("|") || next_is(","))
      result |= all_of(depth);
    return result;
  }

  bool all_of(int depth) {
    bool result = term(depth);
    while (next_is("&"))
      result &= term(depth);
    return result;
  }

  bool term(int depth) {
    if (depth > deepest_profile)
      fail();
    if (next_is("!"))
      return !term(depth + 1);
    if (next_is("(")) {
      const bool result = any_of(depth + 1);
      if (!next_is(")"))
        fail();
      return result;
    }
    const auto name = take_until(rest_, "!&|,() \t");
    if (name.empty())
      fail();
    check_name(name, gate_.origin);
    if (std::ranges::count(active_, name) > 0)
      return true;
    if (const auto near = std::ranges::find(active_, lower(name), lower); near != active_.end())
      refuse("{}: the profile '{}' differs from the active '{}' only in case; spell them alike",
             gate_.origin, name, *near);
    return false;
  }

  [[noreturn]] void fail() const {
    refuse("{}: {} is not a profile expression; write one like prod, !test or a & (b | c)",
           gate_.origin, quote(gate_.value));
  }

  const property& gate_;
  const std::vector<std::string>& active_;
  std::string_view rest_;
};

struct conditions {
  std::optional<property> profile;
  std::optional<property> platform;
};

conditions conditions_of(const document& candidate) {
  document springs;
  std::ranges::copy_if(candidate, std::back_inserter(springs),
                       [](const property& it) { return lower(it.name).starts_with("spring."); });
  if (springs.empty())
    return {};
  const catalogue none_of_ours{std::vector<setting>{}};
  store names{none_of_ours};
  names.add(springs);
  auto profile = names.find("spring.config.activate.on-profile");
  // The spelling before Spring Boot 2.4. With no value it is only a heading.
  if (auto older = names.find("spring.profiles"); !profile && older && !older->value.empty())
    profile = std::move(older);
  return {std::move(profile), names.find("spring.config.activate.on-cloud-platform")};
}

bool runs_on(const property& platform, const setting_reader& read) {
  const auto wanted = lower(platform.value);
  if (const auto stated = read("spring.main.cloud-platform"))
    return lower(*stated) == wanted;
  if (wanted != "kubernetes")
    refuse("{}: mailroom cannot tell whether it runs on {}; set spring.main.cloud-platform",
           platform.origin, quote(platform.value));
  return read("KUBERNETES_SERVICE_HOST").has_value();
}

void activate(const std::string& names, std::vector<std::string>& active,
              const setting_reader& read) {
  for (const auto& name : split(names, ',')) {
    if (std::ranges::count(active, name) > 0)
      continue;
    check_name(name, "spring.profiles");
    if (active.size() == most_profiles)
      refuse("over {} profiles are active; use fewer", most_profiles);
    active.push_back(name);
    activate(read("spring.profiles.group." + name).value_or(""), active, read);
  }
}

} // namespace

std::vector<std::string> active_profiles(const setting_reader& read) {
  std::vector<std::string> active;
  activate(read("spring.profiles.include").value_or(""), active, read);
  activate(read("spring.profiles.active").value_or(""), active, read);
  if (active.empty())
    activate(read("spring.profiles.default").value_or("default"), active, read);
  return active;
}

bool is_conditional(const document& candidate) {
  const auto [profile, platform] = conditions_of(candidate);
  return profile || platform;
}

bool applies(const document& candidate, const std::vector<std::string>& profiles,
             const setting_reader& read) {
  const auto [profile, platform] = conditions_of(candidate);
  return (!profile || profile_expression{*profile, profiles}.holds()) &&
         (!platform || runs_on(*platform, read));
}

} // namespace mailroom::detail
