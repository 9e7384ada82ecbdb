#include "io/json_fields.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>
#include <limits>

namespace mailroom::cli {
namespace {

namespace json = boost::json;
using kind = json_field::kind;

/// Listens to the parser, where a parsed value would round a long number and respell 1.5.
class field_finder {
public:
  using text = json::string_view;
  using code = json::error_code;

  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  explicit field_finder(std::span<const std::string_view> paths)
      : paths_{paths}, found_(paths.size()) {}

  std::vector<json_field>& found() { return found_; }

  bool on_object_begin(code&) { return open("{"); }
  bool on_array_begin(code&) { return ++arrays_, open("["); }
  bool on_object_end(std::size_t, code&) { return close('}'); }
  bool on_array_end(std::size_t, code&) { return --arrays_, close(']'); }

  bool on_key_part(text part, std::size_t, code&) { return append(part); }
  bool on_key(text part, std::size_t, code&) {
    append(part);
    if (copying_ > 0)
      copy(json::serialize(text{token_}) + ':');
    if (arrays_ == 0) {
      path_.resize(open_.back().path_size);
      path_.append(open_.size() > 1 ? "." : "").append(token_);
      const auto match = std::ranges::find(paths_, path_);
      wanted_ = match == paths_.end() ? nullptr : &found_[match - paths_.begin()];
    }
    token_.clear();
    return true;
  }

  bool on_string_part(text part, std::size_t, code&) { return !is_needed() || append(part); }
  bool on_number_part(text part, code&) { return !is_needed() || append(part); }
  bool on_string(text part, std::size_t, code&) { return scalar(kind::string, part); }
  bool on_int64(std::int64_t, text part, code&) { return scalar(kind::number, part); }
  bool on_uint64(std::uint64_t, text part, code&) { return scalar(kind::number, part); }
  bool on_double(double, text part, code&) { return scalar(kind::number, part); }
  bool on_bool(bool value, code&) { return scalar(kind::other, value ? "true" : "false"); }
  bool on_null(code&) { return scalar(kind::null, "null"); }

  static bool on_document_begin(code&) { return true; }
  static bool on_document_end(code&) { return true; }
  static bool on_comment_part(text, code&) { return true; }
  static bool on_comment(text, code&) { return true; }

private:
  struct container {
    std::size_t path_size;
    json_field* wanted;
    std::size_t copied_from;
  };

  bool is_needed() const { return wanted_ != nullptr || copying_ > 0; }

  bool append(text part) {
    token_.append(part.data(), part.size());
    return true;
  }

  void copy(std::string_view more) {
    if (!copy_.empty() && copy_.back() != '{' && copy_.back() != '[' && copy_.back() != ':')
      copy_ += ',';
    copy_ += more;
  }

  bool open(std::string_view bracket) {
    copying_ += wanted_ != nullptr ? 1 : 0;
    if (copying_ > 0)
      copy(bracket);
    open_.push_back({path_.size(), std::exchange(wanted_, nullptr), copy_.size() - 1});
    return true;
  }

  bool close(char bracket) {
    if (copying_ > 0)
      copy_ += bracket;
    if (const auto& closed = open_.back(); closed.wanted != nullptr) {
      *closed.wanted = {kind::other, copy_.substr(closed.copied_from)};
      --copying_;
    }
    open_.pop_back();
    return true;
  }

  bool scalar(kind is, text last_part) {
    if (!is_needed())
      return true;
    append(last_part);
    if (copying_ > 0)
      copy(is == kind::string ? json::serialize(text{token_}) : token_);
    if (wanted_ != nullptr)
      *std::exchange(wanted_, nullptr) = {is, std::move(token_)};
    token_.clear();
    return true;
  }

  std::span<const std::string_view> paths_;
  std::vector<json_field> found_;
  std::vector<container> open_;
  std::string path_;
  std::string token_;
  std::string copy_; // Of the containers that are wanted.
  json_field* wanted_ = nullptr;
  int arrays_ = 0;
  int copying_ = 0;
};

} // namespace

json_fields find_fields(std::string_view json, std::span<const std::string_view> paths,
                        std::size_t max_depth) {
  json::parse_options options;
  options.max_depth = max_depth;
  json::basic_parser<field_finder> parser{options, paths};
  // A body that was saved by a Windows editor starts so.
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; json.starts_with(mark))
    json.remove_prefix(mark.size());
  json::error_code problem;
  if (parser.write_some(false, json.data(), json.size(), problem) < json.size() && !problem)
    problem = json::error::extra_data;
  if (problem)
    return {std::vector<json_field>(paths.size()), problem.message(),
            problem == json::error::too_deep};
  return {std::move(parser.handler().found())};
}

} // namespace mailroom::cli
