#include "topology/model.hpp"

#include "io/text.hpp"
#include "topology/flow.hpp"
#include "topology/keys.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace mailroom::cli {
namespace {

// Each has threads of its own.
constexpr std::size_t most_components = 1000;
constexpr std::size_t most_from_placeholders = 4 << 20;
constexpr const char* broker_setting = "mailroom.messaging.url";

[[noreturn]] void refuse_at(const yaml_value& at, std::string_view why) {
  throw usage_error{fmt::format("{}: {}", at.origin, why)};
}

/// Each value's name has lost its first step.
struct sections {
  std::vector<yaml_value> settings;
  std::vector<yaml_value> components;
};

sections sections_of(std::vector<yaml_value> values) {
  sections result;
  for (auto& value : values) {
    if (as_utf8(value.name + value.text) != value.name + value.text)
      refuse_at(value, "the line is not UTF-8; save the file as UTF-8");
    std::string_view rest = value.name;
    const std::string top{take_step(rest)};
    // A place for anchors.
    if (top.starts_with("x-"))
      continue;
    const bool is_settings = is_spelling_of(top, "settings");
    if (!is_settings && !is_spelling_of(top, "components"))
      refuse_at(value, fmt::format("'{}' is not a key at the top of a topology; {}", top,
                                   suggestion(top, {"settings", "components"})));
    if (rest.empty() && value.is_null)
      continue;
    if (rest.empty() || rest.starts_with('['))
      refuse_at(value, top + " takes a map; write NAME: and its value, with no dash before it");
    value.name = std::string{rest};
    (is_settings ? result.settings : result.components).push_back(std::move(value));
  }
  return result;
}

bool is_in_environment(const settings& without_topology, const std::string& name) {
  try {
    return without_topology.describe(name).origin.starts_with("environment");
  } catch (const usage_error&) {
    return false;
  }
}

/// The topology's settings beat the application's file, and yield to the environment and to flags.
topology with_settings(const std::vector<yaml_value>& written, settings::sources from,
                       const settings& without_topology) {
  std::vector<settings::assignment> flags;
  for (const auto& value : written)
    if (!value.is_null && !is_in_environment(without_topology, value.name))
      flags.emplace_back(value.name, value.text);
  from.flags.insert(from.flags.begin(), flags.begin(), flags.end());
  try {
    return {.sources = from, .settings = settings::load(from)};
  } catch (const usage_error& cause) {
    // They were given as flags, so the error is told here which line it is about.
    const std::string_view why = cause.what();
    for (const auto& value : written)
      if (why.starts_with("flags: " + value.name + ":") ||
          why.starts_with("flags: '" + value.name + "'"))
        refuse_at(value, why.substr(why.find(' ') + 1));
    throw;
  }
}

bool fits_in_name(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
}

blueprint& component_named(topology& plan, const std::string& name, const yaml_value& at) {
  auto& all = plan.components;
  if (const auto found = std::ranges::find(all, name, &blueprint::name); found != all.end())
    return *found;
  if (name.empty() || !std::ranges::all_of(name, fits_in_name))
    refuse_at(at,
              fmt::format("'{}' cannot name a component; use letters, digits, '-' and '_'", name));
  if (all.size() == most_components)
    refuse_at(at, fmt::format("a topology has at most {} components; split it", most_components));
  return all.emplace_back(blueprint{name, at.origin});
}

/// The settings bound one value's placeholders. This bounds those of all values together.
void check_placeholders(const std::vector<yaml_value>& written, const settings& configured) {
  std::size_t added = 0;
  for (const auto& value : written) {
    try {
      added +=
          std::max(configured.expand(value.text).size(), value.text.size()) - value.text.size();
    } catch (const usage_error&) {
      continue; // Whether that matters depends on the component.
    }
    if (added > most_from_placeholders)
      refuse_at(value, fmt::format("placeholders grow past {} MiB; use fewer",
                                   most_from_placeholders >> 20));
  }
}

void read_components(topology& plan, const std::vector<yaml_value>& written,
                     const std::vector<std::string>& only) {
  for (const auto& value : written) {
    std::string_view path = value.name;
    auto& read = component_named(plan, std::string{take_step(path)}, value);
    read.selected = only.empty() || std::ranges::count(only, read.name) > 0;
    try {
      if (path.empty() || path.starts_with('['))
        throw usage_error{"a component is a map of keys, such as {listen: orders, to: archive}; "
                          "check the indentation"};
      set_key(read, path, value, plan.settings);
    } catch (const usage_error& cause) {
      refuse_at(value, fmt::format("{}: {}", read.name, cause.what()));
    }
  }
}

/// As `place::broker`. It leaves `url` empty for the main broker.
std::string broker_of(std::string& url, const settings& configured) {
  if (url.empty())
    return {};
  if (parse_url(url).scheme == "db")
    url = configured.text("mailroom.db.url");
  auto shown = parse_url(url).redacted;
  if (shown == configured.address(broker_setting).redacted)
    url = shown = "";
  return shown;
}

void find_brokers(blueprint& read, const settings& configured) {
  read.blame("listen-url", [&] { read.listen_broker = broker_of(read.listen_url, configured); });
  read.blame("url", [&] { read.to_broker = broker_of(read.url, configured); });
  // A placeholder that only another machine can fill in.
  if (read.has("listen-url") && !read.values.contains("listen-url "))
    read.listen_broker = "?";
  if (read.has("url") && !read.values.contains("url "))
    read.to_broker = "?";
}

void check_only(const topology& plan, const std::vector<std::string>& only) {
  std::vector<std::string> names;
  names.reserve(plan.components.size());
  for (const auto& each : plan.components)
    names.push_back(each.name);
  for (const auto& name : only)
    if (std::ranges::count(names, name) == 0)
      throw usage_error{
          fmt::format("--only: there is no component '{}'; {}", name, suggestion(name, names))};
}

} // namespace

std::vector<place> blueprint::targets() const {
  std::vector<place> all;
  if (!to.empty())
    all.push_back({to_broker, to});
  for (const auto& each : route)
    if (!each.drop)
      all.push_back({to_broker, each.to});
  return all;
}

void blueprint::refuse(std::string_view written_key, std::string_view why) const {
  const auto found = origins.find(written_key);
  throw usage_error{
      fmt::format("{}: {}: {}", found != origins.end() ? found->second : origin, name, why)};
}

void blueprint::blame(std::string_view written_key, const std::function<void()>& check) const {
  try {
    check();
  } catch (const usage_error& cause) {
    refuse(written_key,
           written_key.empty() ? cause.what() : fmt::format("{}: {}", written_key, cause.what()));
  }
}

topology read_topology(const std::string& file, const arguments& given,
                       const std::vector<std::string>& only) {
  const auto base = given.settings();
  const auto written = sections_of(read_yaml_file(
      file, static_cast<std::size_t>(base.integer("mailroom.limits.settings-file"))));
  auto plan = with_settings(written.settings, given.sources(), base);
  plan.folder = std::filesystem::absolute(file).parent_path();
  check_placeholders(written.components, plan.settings);
  read_components(plan, written.components, only);
  if (plan.components.empty())
    throw usage_error{fmt::format("{} has no components; list them under 'components:'", file)};
  check_only(plan, only);
  for (auto& each : plan.components) {
    complete(each);
    find_brokers(each, plan.settings);
  }
  check_flow(plan);
  return plan;
}

} // namespace mailroom::cli
