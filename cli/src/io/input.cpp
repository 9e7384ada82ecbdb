#include "io/input.hpp"

#include "io/descriptor.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <fmt/core.h>

#include <array>

#include <poll.h>

namespace mailroom::cli {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::size_t gather_bytes = 1 << 20;
// A pipe holds only 64 KiB, so without a short wait even a fast writer gets small commits.
constexpr duration gather_time{5};
constexpr duration for_ever{-1};

bool input_ready(duration wait) {
  pollfd watched{.fd = STDIN_FILENO, .events = POLLIN};
  return uninterrupted([&] { return ::poll(&watched, 1, static_cast<int>(wait.count())); }) != 0;
}

/// Waits for more input and appends it. False at the end.
bool read_more(std::string& buffer) {
  std::array<char, 1 << 16> chunk;
  while (true) {
    const auto size = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (size >= 0) {
      buffer.append(chunk.data(), static_cast<std::size_t>(size));
      return size > 0;
    }
    if (const int code = errno; code != EINTR && code != EAGAIN)
      throw system_failure{"cannot read standard input", code};
    input_ready(for_ever);
  }
}

[[noreturn]] void refuse_size(std::string_view what, std::size_t limit) {
  throw usage_error{
      fmt::format("{} is over the limit of {} bytes; send less, or raise mailroom.limits.payload",
                  what, limit)};
}

} // namespace

std::string read_input(std::size_t payload_limit) {
  std::string payload;
  while (read_more(payload))
    if (payload.size() > payload_limit)
      refuse_size("standard input", payload_limit);
  return payload;
}

std::vector<line> line_reader::next(std::size_t most) {
  std::vector<line> lines;
  split(lines, most);
  while (lines.empty() && !ended_) {
    gather();
    split(lines, most);
  }
  return lines;
}

void line_reader::gather() {
  buffer_.erase(0, std::exchange(start_, 0));
  const auto enough = buffer_.size() + gather_bytes;
  ended_ = !read_more(buffer_);
  const auto deadline = steady_now() + gather_time;
  while (!ended_ && buffer_.size() < enough) {
    const auto left = std::chrono::ceil<duration>(deadline - steady_now());
    if (left <= duration::zero() || !input_ready(left))
      return;
    ended_ = !read_more(buffer_);
  }
}

void line_reader::split(std::vector<line>& lines, std::size_t most) {
  while (start_ < buffer_.size() && lines.size() < most) {
    const auto rest = std::string_view{buffer_}.substr(start_);
    const auto end = rest.find('\n', searched_);
    auto text = rest.substr(0, end);
    if (position_ == 1 && (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")))
      throw usage_error{"the input is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'"};
    if (position_ == 1 && text.starts_with(byte_order_mark))
      text.remove_prefix(byte_order_mark.size());
    if (text.ends_with('\r'))
      text.remove_suffix(1);

    if (text.size() > payload_limit_) {
      if (lines.empty())
        refuse_size("the line", payload_limit_);
      return;
    }
    if (end == std::string_view::npos && !ended_) {
      searched_ = rest.size();
      return;
    }
    // Inside a line that has its end, a CR is the line's own.
    if (position_ == 1 && end == std::string_view::npos && text.find('\r') != text.npos)
      throw usage_error{"the input's lines end in CR alone; convert it with tr '\\r' '\\n'"};
    if (!text.empty())
      lines.push_back({position_, text});
    ++position_;
    start_ += end == std::string_view::npos ? rest.size() : end + 1;
    searched_ = 0;
  }
}

} // namespace mailroom::cli
