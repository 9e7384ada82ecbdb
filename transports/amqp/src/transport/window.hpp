#pragma once

#include <mailroom/clock.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>

namespace mailroom::amqp {

/// Chooses a consumer's prefetch. A change takes a new consumer, so a quick listener gets some
/// slack; a slow one gets its credit exactly.
class window {
public:
  struct load {
    std::size_t credit;
    std::size_t in_hand; // What the listener holds from this consumer.
    std::size_t ahead;   // What has come and not been fetched, from any consumer.
    std::size_t ahead_from_earlier;
  };

  /// Zero while there is no consumer.
  std::size_t size() const { return size_; }
  void resize(std::size_t size) { size_ = size; }

  void count_settled(std::size_t count, instant now) {
    roll(now);
    settled_ += count;
  }

  /// The size for a new consumer, if the present one does not suit.
  std::optional<std::size_t> better(const load& now, instant time) {
    roll(time);
    const auto wanted = now.in_hand + now.credit;
    const auto slack = std::min(std::max(settled_, settled_before_), wanted);
    const bool too_small = size_ + now.ahead_from_earlier < now.in_hand + (now.credit + 1) / 2;
    const bool too_large = size_ > wanted + wanted / 4 + 3 * slack;
    if (!too_small && !too_large)
      return std::nullopt;
    return std::min<std::size_t>(now.credit + slack - std::min(now.ahead, now.credit + slack),
                                 UINT16_MAX);
  }

private:
  static constexpr std::chrono::milliseconds period{50};

  void roll(instant now) {
    if (now - since_ < period)
      return;
    settled_before_ = now - since_ < 2 * period ? settled_ : 0;
    settled_ = 0;
    since_ = now;
  }

  std::size_t size_ = 0;
  std::size_t settled_ = 0;
  std::size_t settled_before_ = 0;
  instant since_{};
};

} // namespace mailroom::amqp
