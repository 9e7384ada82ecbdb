#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mailroom {

/// One leaf of a YAML file.
struct yaml_value {
  std::string name; // The way to it, such as `a.b[0].c`.
  std::string text;
  std::string origin;   // `FILE:LINE`.
  bool is_null = false; // Nothing, `null`, `[]` or `{}`.
};

/// Reads a file of one document by the rules of a settings file. Throws usage_error.
std::vector<yaml_value> read_yaml_file(const std::string& path, std::size_t size_limit);

} // namespace mailroom
