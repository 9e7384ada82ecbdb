#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// Where a value sits in a document. Each step lives on the stack and points to its parent, so a
/// path costs next to nothing until an error spells it out.
class json_path {
public:
  /// The whole document.
  json_path() = default;

  json_path member(std::string_view name) const { return {this, step::member, name, 0}; }
  json_path entry(std::string_view key) const { return {this, step::entry, key, 0}; }
  json_path element(std::size_t index) const { return {this, step::element, {}, index}; }

  /// The subject of an error's sentence, such as "JSON field items[2].price".
  std::string subject() const;

private:
  enum class step { member, entry, element };

  json_path(const json_path* parent, step kind, std::string_view name, std::size_t index)
      : parent_{parent}, kind_{kind}, name_{name}, index_{index} {}

  std::string spelling() const;

  const json_path* parent_ = nullptr;
  step kind_ = step::member;
  std::string_view name_;
  std::size_t index_ = 0;
};

} // namespace mailroom::detail
