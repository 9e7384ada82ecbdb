#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::detail {

/// A setting's name that holds `<name>`. What stands around that part is spelled as freely as any
/// name. The part itself is kept as written, since `Orders` and `orders` are two destinations.
class wildcard {
public:
  /// Empty for an ordinary name.
  static std::optional<wildcard> in(std::string_view name);

  std::string with(std::string_view part) const;

  /// Reads `a.PART.z`, and Spring's `a[PART].z` and `a.[PART].z`.
  std::optional<std::string> part_of(std::string_view name) const;
  /// Takes a name from as_variable.
  std::optional<std::string> part_of_variable(std::string_view variable) const;

  /// Whether a name or variable begins as this one does.
  bool covers(std::string_view name) const;
  /// What a misspelt name or variable may have been meant as.
  std::vector<std::string> guesses(std::string_view name) const;

private:
  wildcard(std::string_view before, std::string_view after) : before_{before}, after_{after} {}

  // Each with the dot that joins it to the part. Nothing need come after.
  std::string before_;
  std::string after_;
};

/// Letters, digits and `._-:`, as in a destination's name.
bool is_plain_part(std::string_view part);

} // namespace mailroom::detail
