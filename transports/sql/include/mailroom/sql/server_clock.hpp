#pragma once

#include <mailroom/sql/database.hpp>

#include <algorithm>
#include <atomic>

namespace mailroom::sql {

/// A server's clock, read now and then and carried forward between readings. Leases run on it, so
/// that machines whose own clocks disagree still agree on when one lapses.
class server_clock {
public:
  /// Makes every one in this process read its server's again.
  static void doubt_all() { doubted_at_ = steady_now(); }

  /// `query` gives microseconds since 1970.
  std::int64_t now(session& link, statement query) {
    using namespace std::chrono;
    if (!read_at_ || *read_at_ < doubted_at_.load() || steady_now() - *read_at_ > 10s) {
      const auto asked_at = steady_now();
      microseconds server{};
      link.run(query, {}, [&](const row& found) { server = microseconds{found.integer(0)}; });
      read_at_ = steady_now();
      // The reading is only as exact as the round trip, so where our clock fits it, ours is better.
      reading_ = std::clamp<nanoseconds>(system_clock::now().time_since_epoch(), server,
                                         server + (steady_now() - asked_at));
    }
    return floor<milliseconds>(reading_ + (steady_now() - *read_at_)).count();
  }

private:
  static inline std::atomic<instant> doubted_at_ = instant::min();
  std::optional<instant> read_at_;
  std::chrono::nanoseconds reading_{};
};

} // namespace mailroom::sql
