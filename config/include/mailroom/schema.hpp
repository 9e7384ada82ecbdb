#pragma once

#include <mailroom/duration.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

enum class setting_type { text, integer, size, number, flag, duration, url, choice };

/// Another framework's name for a setting.
struct setting_alias {
  std::string name;
  duration bare_unit{1}; // What a duration with no unit counts, under this name.
};

/// A default worked out from other settings.
struct derived_default {
  std::string value;
  std::string origin;
};

/// Gives any setting's value, with placeholders filled in.
using setting_reader = std::function<std::optional<std::string>(std::string_view name)>;

/// One entry of the schema. The default and the bounds are spelled as a user would write them.
struct setting {
  /// In full: `mailroom.messaging.lease`. One part may be `<name>`, which makes a
  /// setting for each name that users put there.
  std::string name;
  setting_type type = setting_type::text;
  std::string default_value{}; // Only text may do without one.
  /// Tried before `default_value`. If it throws usage_error, so does reading the setting.
  std::function<std::optional<derived_default>(const setting_reader&)> derive{};
  std::string derived_from{}; // What `derive` tries, for the reference.
  std::string at_least{};     // Without it, zero.
  std::string at_most{};      // Without it, an integer fits an `int`.
  bool allows_unlimited = false;
  std::vector<std::string> choices{};
  std::vector<setting_alias> aliases{};
  bool secret = false;
  std::string help{};
};

/// The setting `name`, which takes what `shared` takes and has its value unless it is set itself.
setting override_of(const setting& shared, std::string name);

/// Adds a back end's settings to those that every later `settings` knows. Safe before `main`.
/// Throws usage_error, and adds none, if a name is taken or does not start with `mailroom.`.
void register_settings(std::vector<setting> added);

/// mailroom's own settings, then the registered ones by name.
std::vector<setting> settings_schema();

/// The schema as a Markdown table.
std::string settings_reference();

} // namespace mailroom
