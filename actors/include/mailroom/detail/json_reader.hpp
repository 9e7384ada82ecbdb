#pragma once

#include "mailroom/detail/json_path.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// The kinds from `number` on carry text.
enum class json_token : char { null, yes, no, array, object, end, number, string };

/// Hands out the values of one JSON document in order, from a flat tape of its tokens. Throws
/// `error` for a payload that is not JSON, and for a value that is not what the caller asks for.
class json_reader {
public:
  json_reader(std::string_view payload, std::size_t max_depth);
  json_reader(const json_reader&) = delete;
  json_reader& operator=(const json_reader&) = delete;

  /// Steps over the next token if it is of this kind, which must carry no text.
  bool accept(json_token kind) {
    if (peek() != kind)
      return false;
    ++next_;
    return true;
  }

  void open_array(const json_path& at);
  void open_object(const json_path& at);

  bool boolean(const json_path& at);
  std::int64_t integer(std::int64_t min, std::int64_t max, const json_path& at);
  std::uint64_t integer(std::uint64_t min, std::uint64_t max, const json_path& at);
  void real(float& value, const json_path& at);
  void real(double& value, const json_path& at);

  /// A string or a key. The view lasts as long as the reader.
  std::string_view text(const json_path& at);

  /// Reads a string and gives its index in `names`.
  std::size_t choice(std::span<const std::string_view> names, const json_path& at);

  /// Moves to the value of the next key that is in `names` and gives its index, or leaves the
  /// object and gives `names.size()`. The name at `likely` is tried first.
  std::size_t next_member(std::span<const std::string_view> names, std::size_t likely);

  [[noreturn]] static void refuse_missing(const json_path& at);
  [[noreturn]] static void refuse_length(std::size_t expected, const json_path& at);

private:
  json_token peek() const { return static_cast<json_token>(*next_); }

  std::string_view take_text();
  std::string_view number(std::string_view expected, const json_path& at);
  void skip_value();
  [[noreturn]] void refuse_type(std::string_view expected, const json_path& at) const;

  std::string tape_;
  const char* next_;
};

} // namespace mailroom::detail
