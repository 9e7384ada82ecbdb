#include <mailroom/settings.hpp>

#include "resolver.hpp"
#include "secrets.hpp"
#include "sources.hpp"
#include "text.hpp"

namespace mailroom {

using namespace detail;

namespace {

constexpr std::string_view database_setting = "mailroom.db.url";

struct checked_setting {
  settings::entry shown;
  std::optional<typed_value> value{};
  std::string failure{}; // Why there is no value.
};

std::string origin_of(const resolved& found, std::string_view name) {
  if (relaxed(found.name) == relaxed(name))
    return found.origin;
  return fmt::format("{} ({})", found.origin, found.name);
}

std::string shown_text(const resolved& found, std::string_view text) {
  return found.holds_secret && !text.empty() ? std::string{hidden} : redact(text);
}

// `db:` stands for the whole of the database's URL.
void check_database_reference(const setting& spec, const resolved& found, const url& address) {
  if (address.scheme != "db")
    return;
  if (spec.name == database_setting)
    refuse("{}: {}: db: stands for this very setting; write a URL such as sqlite:FILE",
           found.origin, found.name);
  if (!address.hosts.empty() || !address.path.empty() || !address.query.empty())
    refuse("{}: {}: nothing may follow db:; put the database's address in {}", found.origin,
           found.name, database_setting);
}

checked_setting check(const setting& spec, resolver& values) {
  try {
    const auto found = *values.find(spec.name);
    auto typed = checked(spec, found);
    const auto* address = std::get_if<url>(&typed.value);
    if (address)
      check_database_reference(spec, found, *address);
    auto shown = address && !spec.secret ? address->redacted : shown_text(found, typed.text);
    return {{spec.name, std::move(shown), origin_of(found, spec.name)}, std::move(typed)};
  } catch (const usage_error& failure) {
    // A Spring data source that we cannot use is no error for a program that never needs it.
    if (values.written(spec))
      throw;
    return {{spec.name, "", fmt::format("unusable: {}", failure.what())}, {}, failure.what()};
  }
}

} // namespace

struct settings::snapshot {
  explicit snapshot(const sources& from) : written{read_sources(from, known)} {
    for (const auto& spec : known.all()) {
      if (const auto pattern = wildcard::in(spec.name))
        for (const auto& part : written.parts_for(*pattern))
          add(*known.find(pattern->with(part)));
      else
        add(spec);
    }
  }

  void add(const setting& spec) {
    if (!places.emplace(known.key_of(spec.name), values.size()).second)
      return;
    resolver reader{known, written, spent};
    values.push_back(check(spec, reader));
    // Work on a default that is unusable must not fail the settings after it.
    if (values.back().value)
      spent = reader.spent();
  }

  checked_setting at(std::string_view name) const {
    const auto place = places.find(known.key_of(name));
    resolver reader{known, written};
    auto found = place != places.end() ? values[place->second] : check(spec_of(name), reader);
    if (!found.value)
      throw usage_error{found.failure};
    return found;
  }

  setting spec_of(std::string_view name) const {
    if (auto spec = known.find(name))
      return std::move(*spec);
    throw usage_error{known.unknown(name)};
  }

  template <class Value>
  Value as(std::string_view name, std::string_view accessor) const {
    const auto found = at(name);
    const auto* value = std::get_if<Value>(&found.value->value);
    if (!value)
      refuse("settings::{}() cannot read {}, which takes: {}", accessor, name,
             accepted_values(spec_of(name)));
    return *value;
  }

  catalogue known{settings_schema()};
  store written;
  std::vector<checked_setting> values; // In the order of the schema.
  std::unordered_map<std::string, std::size_t> places;
  std::size_t spent = 0; // On the placeholders of all values together.
};

settings::settings(std::shared_ptr<const snapshot> loaded) : snapshot_{std::move(loaded)} {
  // Every program needs this one, so a default that is unusable is refused now.
  address("mailroom.messaging.url");
}

settings::settings() : settings(load({})) {}

settings::settings(std::initializer_list<assignment> values) : settings(load({.flags = values})) {}

settings::settings(int argc, const char* const* argv)
    : settings(load(read_arguments(argc, argv))) {}

settings settings::load(const sources& from) {
  return settings(std::make_shared<const snapshot>(from));
}

std::optional<std::string> settings::find(std::string_view name) const {
  if (snapshot_->known.find(name))
    return text(name);
  return resolver{snapshot_->known, snapshot_->written}.find_text(name);
}

std::string settings::text(std::string_view name) const {
  return snapshot_->at(name).value->text;
}

std::int64_t settings::integer(std::string_view name) const {
  return snapshot_->as<std::int64_t>(name, "integer");
}

double settings::number(std::string_view name) const {
  return snapshot_->as<double>(name, "number");
}

bool settings::flag(std::string_view name) const {
  return snapshot_->as<bool>(name, "flag");
}

duration settings::time(std::string_view name) const {
  return snapshot_->as<duration>(name, "time");
}

url settings::address(std::string_view name) const {
  const auto& found = snapshot_->as<url>(name, "address");
  return found.scheme == "db" ? address(database_setting) : found;
}

std::vector<std::string> settings::names_in(std::string_view name) const {
  const auto pattern = wildcard::in(snapshot_->spec_of(name).name);
  if (!pattern)
    refuse("settings::names_in() cannot read {}, which has no <name> in it", name);
  return snapshot_->written.parts_for(*pattern);
}

std::string settings::expand(std::string_view text) const {
  return resolver{snapshot_->known, snapshot_->written}.expand(text);
}

std::vector<settings::entry> settings::describe() const {
  std::vector<entry> entries;
  entries.reserve(snapshot_->values.size());
  for (const auto& it : snapshot_->values)
    entries.push_back(it.shown);
  return entries;
}

settings::entry settings::describe(std::string_view name) const {
  const auto& known = snapshot_->known;
  if (known.find(name))
    return snapshot_->at(name).shown;
  if (const auto found = resolver{known, snapshot_->written}.find(name))
    return {std::string{name}, shown_text(*found, found->text), origin_of(*found, name)};
  if (has_our_prefix(name) || known.find(fmt::format("mailroom.{}", name)))
    throw usage_error{known.unknown(name)};
  refuse("{} is not set in any file, variable or flag; check its spelling", quote(name));
}

} // namespace mailroom
