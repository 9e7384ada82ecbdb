#pragma once

#include "names.hpp"
#include "store.hpp"
#include "values.hpp"

namespace mailroom::detail {

struct resolved {
  std::string text;
  std::string name; // As written: perhaps an alias or a variable.
  std::string origin;
  duration bare_unit{1};
  bool holds_secret = false; // Some name that went into it is secret, or looks it.
};

/// Works out values: aliases, defaults and placeholders. It bounds its total work, so make one for
/// each question. Throws usage_error.
class resolver {
public:
  /// `spent` is the work of earlier questions that share the bound.
  resolver(const catalogue& known, const store& written, std::size_t spent = 0)
      : known_{known}, written_{written}, spent_{spent} {}

  std::size_t spent() const { return spent_; }

  std::optional<resolved> find(std::string_view name);
  std::optional<std::string> find_text(std::string_view name);
  std::string expand(std::string_view text);

  /// What the strongest source says under the name of `spec` or an alias, and that alias's unit.
  std::optional<std::pair<ranked_property, duration>> written(const setting& spec) const;

private:
  resolved find_setting(const setting& spec);
  resolved fill_in(const property& found);
  std::string substitute(std::string_view placeholder);
  [[noreturn]] void fail(std::string_view why) const;

  const catalogue& known_;
  const store& written_;
  std::size_t spent_;
  std::vector<std::string> open_names_;
  const property* reading_ = nullptr;
  std::size_t depth_ = 0;
  bool saw_secret_ = false;
};

/// Reads a value as the type of `spec`. An error says where it was written, and holds no secret.
typed_value checked(const setting& spec, const resolved& found);

} // namespace mailroom::detail
