#include "codec/json_tape.hpp"

#include "codec/json_depth.hpp"
#include "mailroom/detail/json_buffer.hpp"
#include "mailroom/detail/json_reader.hpp"
#include "mailroom/error.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <fmt/core.h>

#include <limits>

namespace mailroom::detail {

namespace {

namespace json = boost::json;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::size_t largest_payload = std::numeric_limits<tape_text_size>::max();

/// The handler for `json::basic_parser`. It keeps each number's text, because the parser's own
/// doubles can be one unit off in the last place.
class tape_recorder {
public:
  using code = json::error_code;
  using view = json::string_view;

  static constexpr std::size_t max_array_size = largest_payload;
  static constexpr std::size_t max_object_size = largest_payload;
  static constexpr std::size_t max_string_size = largest_payload;
  static constexpr std::size_t max_key_size = largest_payload;

  explicit tape_recorder(std::string& tape) : tape_{tape} {}

  bool on_document_begin(code&) { return true; }
  bool on_document_end(code&) {
    tape_.flush();
    return true;
  }

  bool on_array_begin(code&) { return record(json_token::array); }
  bool on_array_end(std::size_t, code&) { return record(json_token::end); }
  bool on_object_begin(code&) { return record(json_token::object); }
  bool on_object_end(std::size_t, code&) { return record(json_token::end); }

  bool on_key_part(view part, std::size_t, code&) { return gather(part); }
  bool on_key(view last, std::size_t, code&) { return record(json_token::string, last); }
  bool on_string_part(view part, std::size_t, code&) { return gather(part); }
  bool on_string(view last, std::size_t, code&) { return record(json_token::string, last); }

  bool on_number_part(view part, code&) { return gather(part); }
  bool on_int64(std::int64_t, view last, code&) { return record(json_token::number, last); }
  bool on_uint64(std::uint64_t, view last, code&) { return record(json_token::number, last); }
  bool on_double(double, view last, code&) { return record(json_token::number, last); }

  bool on_bool(bool value, code&) { return record(value ? json_token::yes : json_token::no); }
  bool on_null(code&) { return record(json_token::null); }

  bool on_comment_part(view, code&) { return true; }
  bool on_comment(view, code&) { return true; }

private:
  bool gather(std::string_view part) {
    earlier_parts_ += part;
    return true;
  }

  bool record(json_token kind) {
    tape_.put(static_cast<char>(kind));
    return true;
  }

  bool record(json_token kind, std::string_view last_part) {
    const auto size = static_cast<tape_text_size>(earlier_parts_.size() + last_part.size());
    record(kind);
    tape_.put({reinterpret_cast<const char*>(&size), sizeof size});
    if (!earlier_parts_.empty()) {
      tape_.put(earlier_parts_);
      earlier_parts_.clear();
    }
    tape_.put(last_part);
    return true;
  }

  json_buffer tape_;
  std::string earlier_parts_;
};

} // namespace

std::string record_tape(std::string_view payload, std::size_t max_depth) {
  if (payload.empty())
    throw error{"the payload is empty, where JSON is expected"};
  if (payload.size() > largest_payload)
    throw error{"the JSON payload is 4 GiB or more; split it into smaller messages"};

  json::parse_options options;
  options.max_depth = max_depth;
  std::string tape;
  json::basic_parser<tape_recorder> parser{options, tape};
  json::error_code failure;
  auto used = payload.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  used += parser.write_some(false, payload.data() + used, payload.size() - used, failure);

  if (failure == json::error::too_deep)
    throw error{too_deep_message(max_depth)};
  if (failure)
    throw error{fmt::format("the payload is not valid JSON in UTF-8: {} after {} bytes",
                            failure.message(), used)};
  if (used != payload.size())
    throw error{fmt::format("the payload goes on after its JSON value, which takes {} bytes; "
                            "send one value in each message",
                            used)};
  return tape;
}

} // namespace mailroom::detail
