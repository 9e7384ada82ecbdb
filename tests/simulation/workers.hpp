#pragma once

#include "referee.hpp"

#include "messaging/dispatcher.hpp"

namespace simulation {

/// A listener's workers and its handler. They use the dispatcher as the real ones do, but a call
/// is a pair of tasks, so that it can take simulated time.
class workers {
public:
  struct setup {
    world& sim;
    const plan& planned;
    referee& judge;
    machine& host;
    const listener_status& listener;
    mailroom::detail::dispatcher& work;
    std::function<void()> kill_process;
  };

  explicit workers(setup with);

  void wake(int index);

private:
  /// One message's part in a call. It lasts until the call has returned and any token is settled.
  struct run {
    job* held;
    duration began_at;
    std::stop_token token{};
    std::optional<mailroom::detail::setback> intent{}; // What the handler will make of it.
    std::optional<mailroom::detail::setback> failure{};
    bool alone = false;
    bool in_call = true;
    bool deferred = false;
    bool declared_done = false;
    bool inconclusive = false; // Its batch failed as a whole.
  };

  struct worker {
    bool occupied = false;
    int calls = 0;
    std::vector<job*> batch;
    std::vector<std::shared_ptr<run>> runs;
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
  };

  void take_turn(int index);
  bool is_held_back(int index);
  void begin_call(int index);
  duration act_on(run& part);
  void end_call(int index, int call);
  void end_deferral(run& part);
  void answer(job& held);
  void conclude(const run& part);
  void later(duration wait, world::task work) {
    with_.sim.after(wait, std::move(work), &with_.host);
  }

  setup with_;
  bool has_rate_;
  std::deque<worker> workers_;
};

} // namespace simulation
