#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <algorithm>
#include <optional>

namespace mailroom::detail {

/// Notices when a store's clock is set, or its host wakes from sleep, by comparing it with the
/// steady clock. Going forwards would lapse every live lease, and going back would hold up every
/// wait. So before anything lapses, the store moves its waits back by the setback and renews every
/// lease. Redis's clock.lua does the same.
class clock_watch {
public:
  /// A shorter one is only waited out, since a slow answer can look like it.
  static constexpr duration least_setback = std::chrono::minutes{1};

  struct jump {
    duration setback; // Zero if no wait is to move.
    /// The times that move. Moved ones and new ones lie below, so peers may all do it.
    timestamp from;
    timestamp until;
  };

  /// A renewed lease outlasts a jump of this size.
  static duration tolerance(duration lease) {
    return std::max<duration>(lease / 2, std::chrono::seconds{2});
  }

  /// What the clock should read now. Empty at first, and while a test moves the clock by hand.
  std::optional<timestamp> expected() const {
    if (!read_at_ || still_time.load() != timestamp::min())
      return std::nullopt;
    return reading_ + std::chrono::floor<duration>(steady_now() - *read_at_);
  }

  void note(timestamp reading) {
    reading_ = reading;
    read_at_ = steady_now();
  }

  std::optional<jump> check(timestamp reading, duration lease) {
    const auto due = expected();
    note(reading);
    if (!due || std::chrono::abs(*due - reading) <= tolerance(lease))
      return std::nullopt;
    const auto setback = *due - reading > least_setback ? *due - reading : duration::zero();
    return jump{setback, *due - setback / 2, *due + setback / 2};
  }

private:
  timestamp reading_{};
  std::optional<instant> read_at_;
};

} // namespace mailroom::detail
