#pragma once

#include "schedules.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <caf/fwd.hpp>
#include <fmt/core.h>

#include <initializer_list>
#include <map>
#include <random>
#include <vector>

namespace simulation {

using namespace std::chrono_literals;
using mailroom::duration;

/// An actor system with no threads, which runs one simulated process at a time.
struct machine;

/// The one source of time, chance and turns. At each step the seed picks an actor that has mail or
/// a task that is due, and time moves only when there is neither.
class world {
public:
  using task = std::function<void()>;

  world(machine_pool& machines, std::uint64_t seed, bool traced);
  ~world();
  world(const world&) = delete;
  world& operator=(const world&) = delete;

  // By hand, since the standard distributions differ between libraries.
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }
  duration between(duration least, duration most) {
    return least + duration{below((most - least).count() + 1)};
  }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  template <class T>
  T& one_of(std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

  /// Since the schedule began.
  duration now() const { return now_; }
  void jump_wall_clock(duration by);

  machine& add_machine();
  static caf::actor_system& system_of(machine& host);
  /// As SIGSTOP does: its clock runs on.
  void pause(machine& host, duration span);
  /// The actor takes no turn, as in a slow call or with no thread to run on.
  void stall(machine& host, const caf::actor& actor, duration span);
  /// Lets actors that were told to stop do so, in no time, and drops the tasks and timers.
  void wipe(machine& host);

  /// With a host, the task waits out its pauses and is wiped with it.
  void after(duration wait, task work, machine* host = nullptr);
  /// `done` is asked whenever time is about to move. False at the limit or after a violation.
  bool run_until(const std::function<bool()>& done, duration limit);
  void run_for(duration span);

  template <class... Args>
  void note(fmt::format_string<const Args&...> text, const Args&... args) {
    if (traced_)
      write(fmt::vformat(text, fmt::make_format_args(args...)));
  }

  template <class... Args>
  void require(bool holds, fmt::format_string<const Args&...> otherwise, const Args&... args) {
    if (!holds)
      violate(fmt::vformat(otherwise, fmt::make_format_args(args...)));
  }

  const result& outcome() const { return outcome_; }

private:
  struct planned {
    task work;
    machine* host;
  };

  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(bound));
  }
  bool take_turn();
  duration next_event(duration limit) const;
  void move_to(duration time);
  void write(std::string_view line);
  void violate(std::string text);

  machine_pool& pool_;
  std::vector<machine*> machines_;
  std::mt19937_64 random_;
  bool traced_;
  duration now_{};
  duration wall_offset_{};
  std::multimap<duration, planned> tasks_;
  result outcome_;
};

} // namespace simulation
