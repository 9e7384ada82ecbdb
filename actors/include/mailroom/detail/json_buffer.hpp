#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// Gathers small pieces on the stack, so that a typical message reaches its string in one append.
class json_buffer {
public:
  explicit json_buffer(std::string& out) : out_{out} {}

  void put(char byte) { put({&byte, 1}); }

  void put(std::string_view bytes) {
    if (bytes.size() > pending_.size() - used_) [[unlikely]] {
      flush();
      out_ += bytes;
    } else {
      std::memcpy(pending_.data() + used_, bytes.data(), bytes.size());
      used_ += bytes.size();
    }
  }

  void flush() {
    out_.append(pending_.data(), used_);
    used_ = 0;
  }

private:
  std::string& out_;
  std::size_t used_ = 0;
  std::array<char, 1024> pending_;
};

} // namespace mailroom::detail
