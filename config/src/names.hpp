#pragma once

#include "document.hpp"
#include "wildcard.hpp"

#include <mailroom/schema.hpp>
#include <mailroom/spelling.hpp>

#include <array>

namespace mailroom::detail {

/// The variables that set `name`: with its dashes as `_`, and without them.
std::array<std::string, 2> variables_for(std::string_view name);

/// The settings that exist, by their relaxed names.
class catalogue {
public:
  explicit catalogue(std::vector<setting> schema);

  const std::vector<setting>& all() const { return schema_; }
  std::optional<std::size_t> index_of(std::string_view name) const;
  /// The setting of that name. For one with a wildcard, a copy that has the part filled in.
  std::optional<setting> find(std::string_view name) const;

  /// One spelling for all those of a name, and likewise of a variable.
  std::string key_of(std::string_view name) const;
  std::string key_of_variable(std::string_view variable) const;

  /// These throw usage_error for the first name that has our prefix and is no setting.
  void check_names(const document& written) const;
  void check_variables(const document& environment) const;

  /// Says that `name` is no setting, and which one is nearest.
  std::string unknown(std::string_view name) const;

private:
  struct match {
    const setting* spec;
    std::string part;
    std::string name;
  };
  using part_reader = std::optional<std::string> (wildcard::*)(std::string_view) const;

  std::optional<match> match_wildcard(std::string_view name,
                                      part_reader read = &wildcard::part_of) const;
  bool is_under_wildcard(std::string_view name) const;
  std::string nearest(std::string_view name) const;

  std::vector<setting> schema_;
  std::vector<std::string> keys_;
  std::vector<std::pair<wildcard, std::size_t>> wildcards_; // Each with its place in the schema.
};

bool has_our_prefix(std::string_view name);

} // namespace mailroom::detail
