#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mailroom::detail {

/// A name and a value as someone wrote them.
struct property {
  std::string name;
  std::string value;
  std::string origin;   // `application.yaml:12`, `environment` or `flags`.
  bool in_file = false; // So the value must be UTF-8.
  bool is_null = false; // A YAML key with nothing after it.
};

/// Of two properties with one name, the later wins.
using document = std::vector<property>;

/// These take text whose lines end in `\n`, and throw usage_error with `file` and the line.
std::vector<document> parse_properties(std::string_view text, const std::string& file);
std::vector<document> parse_yaml(const std::string& text, const std::string& file);

} // namespace mailroom::detail
