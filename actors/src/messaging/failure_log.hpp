#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/log.hpp>

#include <string>
#include <utility>

namespace mailroom::detail {

/// Logs a listener's failures, but only a few a second, as a flood would become the bottleneck.
class failure_log {
public:
  template <class Describe>
  void warn(instant now, Describe describe) {
    if (now >= next_second_) {
      next_second_ = now + std::chrono::seconds{1};
      lines_left_ = 10;
    }
    if (lines_left_ == 0) {
      ++unlogged_;
      return;
    }
    --lines_left_;
    auto line = describe();
    if (const auto skipped = std::exchange(unlogged_, 0))
      line += " (" + std::to_string(skipped) + " earlier failures were not logged)";
    log::warn(line);
  }

private:
  instant next_second_{};
  int lines_left_ = 0;
  std::int64_t unlogged_ = 0;
};

} // namespace mailroom::detail
