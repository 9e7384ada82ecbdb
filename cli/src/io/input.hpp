#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::cli {

/// All of standard input. Throws usage_error as soon as that is more than `payload_limit` bytes.
std::string read_input(std::size_t payload_limit);

struct line {
  std::size_t number; // Counted from 1, empty lines too.
  std::string_view text;
};

/// The non-empty lines of standard input, less their line ends and a byte order mark.
class line_reader {
public:
  explicit line_reader(std::size_t payload_limit) : payload_limit_{payload_limit} {}

  /// Waits for a line, and returns it with those that came close behind it: at most `most`, good
  /// until the next call. Empty at the end. Throws once every line before a bad one is returned.
  std::vector<line> next(std::size_t most);

  /// The number of the first line not yet returned or skipped.
  std::size_t position() const { return position_; }

private:
  void gather();
  void split(std::vector<line>& lines, std::size_t most);

  std::size_t payload_limit_;
  std::string buffer_;
  std::size_t start_ = 0;    // Of the line at position_.
  std::size_t searched_ = 0; // Bytes after start_ known to hold no line end.
  std::size_t position_ = 1;
  bool ended_ = false;
};

} // namespace mailroom::cli
