#include "io/key_field.hpp"

#include <mailroom/error.hpp>

#include <boost/json/basic_parser_impl.hpp>
#include <fmt/core.h>

#include <limits>
#include <optional>

namespace mailroom::cli {
namespace {

namespace json = boost::json;

/// Listens to the parser, where a parsed value would round a long number and respell 1.5.
class field_finder {
public:
  using text = json::string_view;
  using code = json::error_code;

  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  explicit field_finder(std::string_view field) : field_{field} {}

  std::optional<std::string>& found() { return found_; }

  bool on_object_begin(code&) { return nest(1); }
  bool on_array_begin(code&) { return nest(1); }
  bool on_object_end(std::size_t, code&) { return nest(-1); }
  bool on_array_end(std::size_t, code&) { return nest(-1); }

  bool on_key_part(text part, std::size_t, code&) { return append(part); }
  bool on_key(text part, std::size_t, code&) {
    append(part);
    wanted_ = depth_ == 1 && token_ == field_;
    token_.clear();
    return true;
  }

  bool on_string_part(text part, std::size_t, code&) { return !wanted_ || append(part); }
  bool on_number_part(text part, code&) { return !wanted_ || append(part); }
  bool on_string(text part, std::size_t, code&) { return scalar(part); }
  bool on_int64(std::int64_t, text part, code&) { return scalar(part); }
  bool on_uint64(std::uint64_t, text part, code&) { return scalar(part); }
  bool on_double(double, text part, code&) { return scalar(part); }

  static bool on_bool(bool, code&) { return true; }
  static bool on_null(code&) { return true; }
  static bool on_document_begin(code&) { return true; }
  static bool on_document_end(code&) { return true; }
  static bool on_comment_part(text, code&) { return true; }
  static bool on_comment(text, code&) { return true; }

private:
  bool nest(int step) {
    depth_ += step;
    wanted_ = false;
    return true;
  }

  bool append(text part) {
    token_.append(part.data(), part.size());
    return true;
  }

  bool scalar(text last_part) {
    if (wanted_) {
      append(last_part);
      found_ = std::exchange(token_, {});
    }
    return true;
  }

  std::string_view field_;
  int depth_ = 0;
  bool wanted_ = false;
  std::string token_;
  std::optional<std::string> found_;
};

} // namespace

std::string key_field_of(std::string_view json, std::string_view field, std::size_t max_depth) {
  json::parse_options options;
  options.max_depth = max_depth;
  json::basic_parser<field_finder> parser{options, field};
  json::error_code problem;
  if (parser.write_some(false, json.data(), json.size(), problem) < json.size() && !problem)
    problem = json::error::extra_data;
  if (problem == json::error::too_deep)
    throw usage_error{
        fmt::format("the line nests deeper than {}; raise mailroom.limits.json-depth", max_depth)};
  if (problem)
    throw usage_error{fmt::format("--key-field needs a JSON object on each line, and this is not "
                                  "JSON ({})",
                                  problem.message())};
  auto& key = parser.handler().found();
  if (!key)
    throw usage_error{
        fmt::format("the line has no string or number '{}' for --key-field to take", field)};
  return std::move(*key);
}

} // namespace mailroom::cli
