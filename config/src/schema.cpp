#include <mailroom/schema.hpp>

#include "core_settings.hpp"
#include "names.hpp"
#include "text.hpp"
#include "values.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace mailroom {
namespace {

using namespace detail;

struct registry {
  std::mutex lock;
  std::vector<setting> core = core_settings();
  // Sorted, because the order of static constructors is up to the linker.
  std::map<std::string, setting> added;
};

registry& the_registry() {
  static registry instance;
  return instance;
}

std::string code(std::string_view text) {
  return text.empty() ? "" : fmt::format("`{}`", text);
}

std::string default_cell(const setting& spec) {
  if (spec.derived_from.empty() || spec.default_value.empty())
    return spec.derived_from + code(spec.default_value);
  return spec.derived_from + ", else " + code(spec.default_value);
}

std::string aliases_cell(const setting& spec) {
  std::vector<std::string> names;
  for (const auto& [name, bare_unit] : spec.aliases) {
    names.push_back(code(name));
    if (bare_unit != duration{1})
      names.back() += fmt::format(" (a bare 1 is {})", format_duration(bare_unit));
  }
  return join(names, ", ");
}

} // namespace

setting override_of(const setting& shared, std::string name) {
  auto own = shared;
  own.name = std::move(name);
  own.default_value.clear();
  own.derive = [from = shared.name](const setting_reader& read) {
    return std::optional{derived_default{read(from).value(), from}};
  };
  own.derived_from = code(shared.name);
  own.aliases.clear();
  own.help = "The same, for one name.";
  return own;
}

void register_settings(std::vector<setting> added) {
  auto& all = the_registry();
  const std::scoped_lock guard{all.lock};
  const catalogue core{all.core};
  auto extended = all.added;
  for (auto& spec : added) {
    const auto name = spec.name;
    if (!name.starts_with("mailroom."))
      refuse("cannot register the setting {}; start its name with 'mailroom.'", name);
    if (core.index_of(name) || !extended.emplace(relaxed(name), std::move(spec)).second)
      refuse("the setting {} is registered already; choose another name", name);
  }
  all.added = std::move(extended);
}

std::vector<setting> settings_schema() {
  auto& all = the_registry();
  const std::scoped_lock guard{all.lock};
  auto schema = all.core;
  for (const auto& [key, spec] : all.added)
    schema.push_back(spec);
  return schema;
}

std::string settings_reference() {
  std::string table = "| Setting | Default | Takes | Meaning | Also read as |\n"
                      "|---|---|---|---|---|\n";
  for (const auto& spec : settings_schema())
    table += fmt::format("| {} | {} | {}{} | {} | {} |\n", code(spec.name), default_cell(spec),
                         accepted_values(spec), spec.secret ? ", secret" : "", spec.help,
                         aliases_cell(spec));
  return table;
}

} // namespace mailroom
