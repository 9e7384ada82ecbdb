#pragma once

#include <mailroom/duration.hpp>
#include <mailroom/url.hpp>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

/// Settings from defaults, the application's file, the environment and the caller, weakest first.
/// Construction checks them all and throws usage_error. Copies are cheap and share one snapshot.
class settings {
public:
  using assignment = std::pair<std::string, std::string>;

  struct sources {
    std::optional<std::string> file{}; // In place of application.properties or application.yaml.
    std::vector<assignment> flags{};
  };

  struct entry {
    std::string name;
    std::string value; // With secrets hidden.
    std::string origin;
  };

  settings();
  settings(std::initializer_list<assignment> values);
  /// Reads `--url`, `--config`, `--set NAME=VALUE` and `--NAME=VALUE`; leaves other arguments.
  settings(int argc, const char* const* argv);
  static settings load(const sources& from);

  /// Any setting, the user's own too, with placeholders filled in.
  std::optional<std::string> find(std::string_view name) const;

  // Settings of the schema, by their full name, with any `<name>` filled in.
  std::string text(std::string_view name) const;
  std::int64_t integer(std::string_view name) const; // Counts, and sizes in bytes.
  double number(std::string_view name) const;
  bool flag(std::string_view name) const;
  duration time(std::string_view name) const;
  /// With `db:` replaced by the value of `mailroom.db.url`.
  url address(std::string_view name) const;

  /// What was written in place of the `<name>` in a setting's name; from a variable, in lower case.
  std::vector<std::string> names_in(std::string_view name) const;

  /// Fills in `${NAME:default}`.
  std::string expand(std::string_view text) const;

  /// Every setting of the schema, in its order. One with a `<name>` comes once for each written.
  std::vector<entry> describe() const;
  /// Any setting, the user's own too. Throws usage_error for one that is not set.
  entry describe(std::string_view name) const;

private:
  struct snapshot;
  explicit settings(std::shared_ptr<const snapshot> loaded);

  std::shared_ptr<const snapshot> snapshot_;
};

} // namespace mailroom
