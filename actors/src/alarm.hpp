#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/supervisor.hpp>

#include <functional>
#include <optional>

namespace mailroom::detail {

/// Tells an actor to look again at state that it shares with other threads.
struct nudge {};

struct ring {
  instant at;
};

} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::nudge)
MAILROOM_ACTOR_MESSAGE(mailroom::detail::ring)

namespace mailroom::detail {

/// Nudges whichever actor holds the place at the time of the call.
inline std::function<void()> nudger(child_ref target) {
  return [target = std::move(target)] { post(target.current(), nudge{}); };
}

/// An actor's one timer, which can only be brought forward.
class alarm {
public:
  void ring_by(caf::event_based_actor* self, instant time) {
    if (set_for_ && *set_for_ <= time)
      return;
    set_for_ = time;
    post_to_self_after(self, time - steady_now(), ring{time});
  }

  /// False for a ring that an earlier one has replaced.
  bool accept(ring rung) {
    if (set_for_ != rung.at)
      return false;
    set_for_.reset();
    return true;
  }

private:
  std::optional<instant> set_for_;
};

} // namespace mailroom::detail
