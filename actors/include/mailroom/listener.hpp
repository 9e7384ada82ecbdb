#pragma once

#include <mailroom/duration.hpp>

#include <cstdint>
#include <memory>

namespace mailroom {

namespace detail {
class dispatcher;
}

/// Counts of what the broker has confirmed for one listener.
struct listener_stats {
  std::int64_t handled = 0;
  std::int64_t retried = 0;
  std::int64_t dead = 0;
  std::int64_t expired = 0;
  std::int64_t duplicates = 0; // Acknowledged and not handled, by `deduplicate`.
};

/// A handle to a listener, for any thread. The listener runs on when its handles are gone.
class listener {
public:
  listener() = default;
  explicit listener(std::shared_ptr<detail::dispatcher> state);

  /// Starts no more handlers, and gives unstarted messages back to the group.
  void pause() const;
  void resume() const;
  /// Ends the listener as a shutdown would, and waits for that unless a handler is the caller.
  void stop() const;

  listener_stats stats() const;
  /// How long the broker has been asked for messages with none received or running.
  duration idle_for() const;

private:
  detail::dispatcher& state() const;

  std::shared_ptr<detail::dispatcher> state_;
};

} // namespace mailroom
