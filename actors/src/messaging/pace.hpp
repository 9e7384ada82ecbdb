#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace mailroom::detail {

/// Learns how long a handler's calls take, to say how far ahead its listener should fetch.
class pace {
public:
  /// An unstarted message that has waited this long was fetched by mistake.
  std::chrono::milliseconds longest_wait() const { return horizon_ * 5; }

  /// A distant broker must be asked further ahead, or workers idle while a fetch is under way.
  void record_round_trip(std::chrono::milliseconds taken) {
    horizon_ = std::clamp(taken * 2, nearest, furthest);
  }

  void record(std::chrono::nanoseconds call) {
    mean_ = calls_++ == 0 ? call : mean_ + (call - mean_) / 16;
  }

  void forget() { calls_ = 0; }

  /// The calls that the workers will get through in a moment. A few quick ones prove little.
  std::size_t calls_ahead(int workers) const {
    const auto expected = horizon_ * workers / std::max(mean_, std::chrono::nanoseconds{1});
    return static_cast<std::size_t>(std::min(expected, calls_ * 8));
  }

private:
  static constexpr std::chrono::milliseconds nearest{20};
  static constexpr std::chrono::milliseconds furthest{400};

  std::chrono::milliseconds horizon_ = nearest;
  std::chrono::nanoseconds mean_{};
  std::int64_t calls_ = 0;
};

} // namespace mailroom::detail
