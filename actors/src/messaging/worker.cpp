#include "messaging/worker.hpp"

#include "alarm.hpp"
#include "messaging/verdict.hpp"
#include "spawn.hpp"

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

class worker_state {
public:
  worker_state(caf::event_based_actor* self, const child_ref&, int index, worker_setup setup)
      : self_{self}, index_{index}, setup_{std::move(setup)} {}

  caf::behavior behavior() {
    on_worker_thread = true;
    post_to_self(self_, nudge{});
    return {[this](nudge) { take_turn(); }};
  }

private:
  /// A turn is short, so that a request to stop is heard, and it ends with no job in hand.
  void take_turn() {
    const auto interceptors = setup_.interceptors->current();
    auto now = steady_now();
    for (const auto turn_ends = now + 10ms;; now = steady_now()) {
      const bool more = now < turn_ends;
      setup_.work->next(index_, batch_, more, now);
      if (!more)
        return post_to_self(self_, nudge{});
      if (batch_.empty())
        return;
      run(interceptors.get());
    }
  }

  void run(const std::vector<interceptor>* interceptors) {
    handling call{*setup_.work, batch_};
    try {
      if (interceptors == nullptr)
        setup_.handler(call);
      else
        run_wrapped(*interceptors, &interceptor::handle, call, [&] { setup_.handler(call); });
    } catch (...) {
      setup_.work->fail_call(
          batch_, classify(std::current_exception(), setup_.work->terms(), call.attempt()));
    }
  }

  caf::event_based_actor* self_;
  int index_;
  worker_setup setup_;
  std::vector<job*> batch_;
};

} // namespace

child_spec worker(std::string id, int index, const worker_setup& setup) {
  return actor_child<worker_state, caf::detached>(
      std::move(id), setup.work->terms().shutdown_timeout, index, setup);
}

} // namespace mailroom::detail
