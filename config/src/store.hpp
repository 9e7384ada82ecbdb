#pragma once

#include "names.hpp"

#include <cstddef>
#include <optional>
#include <unordered_map>

namespace mailroom::detail {

struct ranked_property : property {
  std::size_t strength = 0;
};

/// What all the sources say, with placeholders not yet filled in.
class store {
public:
  explicit store(const catalogue& known) : known_{&known} {}

  /// Each source is stronger than those added before it.
  void add(const document& source);
  void add_environment(const document& variables);

  /// The strongest value of `name`, however it is spelled. A list comes with commas between items.
  std::optional<ranked_property> find(std::string_view name) const;

  /// What stands for the wildcard in each variable that fits it, and then in each such name.
  std::vector<std::string> parts_for(const wildcard& pattern) const;

private:
  using table = std::unordered_map<std::string, ranked_property>;

  const ranked_property* find_single(std::string_view name) const;

  const catalogue* known_;
  table named_;
  table variables_;
  std::size_t sources_ = 0;
};

} // namespace mailroom::detail
