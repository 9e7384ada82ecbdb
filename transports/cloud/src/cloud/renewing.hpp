#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/error.hpp>

#include <algorithm>
#include <mutex>
#include <optional>

namespace mailroom::cloud {

/// Credentials, fetched again before their `expires_at`. Any thread may use it.
template <class Secret>
class renewing {
public:
  /// While the last ones are good, a failure to renew them is passed over.
  template <class Fetch>
  Secret get(instant by, Fetch fetch) {
    using namespace std::chrono_literals;
    std::unique_lock turn{fetching_, std::try_to_lock};
    if (auto held = good_until(turn ? &state::renew_at : &state::expires_at))
      return *held;
    if (!turn && !turn.try_lock_for(by - steady_now()))
      throw unavailable{"the credentials did not come in time; check their source, or raise "
                        "mailroom.messaging.timeout"};
    if (auto held = good_until(&state::renew_at))
      return *held;
    try {
      // With some in hand, the rest of the time is kept for the call that needs them.
      const auto now = steady_now();
      auto fresh = fetch(good_until(&state::expires_at) ? now + (by - now) / 4 : by);
      const auto left = std::min<duration>(fresh.expires_at - wall_now(), 1h);
      const std::lock_guard lock{mutex_};
      state_ = {fresh, wall_now() + left - std::min<duration>(left / 2, 5min), fresh.expires_at};
      return fresh;
    } catch (const unavailable&) {
      const std::lock_guard lock{mutex_};
      if (wall_now() >= state_.expires_at)
        throw;
      state_.renew_at = std::min<timestamp>(wall_now() + 10s, state_.expires_at);
      return state_.secret;
    }
  }

  /// The last ones, good or not.
  Secret last() {
    const std::lock_guard lock{mutex_};
    return state_.secret;
  }

  void distrust() {
    const std::lock_guard lock{mutex_};
    state_.renew_at = state_.expires_at = {};
  }

private:
  struct state {
    Secret secret{};
    timestamp renew_at{};
    timestamp expires_at{};
  };

  std::optional<Secret> good_until(timestamp state::*end) {
    const std::lock_guard lock{mutex_};
    return wall_now() < state_.*end ? std::optional{state_.secret} : std::nullopt;
  }

  std::timed_mutex fetching_;
  std::mutex mutex_;
  state state_;
};

} // namespace mailroom::cloud
