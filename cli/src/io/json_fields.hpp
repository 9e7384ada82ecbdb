#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::cli {

struct json_field {
  enum class kind { absent, null, string, number, other };

  kind is = kind::absent;
  std::string text{}; // A string's own text. Otherwise JSON, with each number as it was written.

  bool has_value() const { return is != kind::absent && is != kind::null; }
  bool can_be_key() const { return is == kind::string || is == kind::number; }
};

struct json_fields {
  std::vector<json_field> found; // One for each path. All are absent if there is a problem.
  std::string problem{};         // Why the text is not JSON.
  bool too_deep = false;
};

/// Picks members out of a JSON object. The path `a.b` is the member `b` of `a`, or one named so.
json_fields find_fields(std::string_view json, std::span<const std::string_view> paths,
                        std::size_t max_depth);

} // namespace mailroom::cli
