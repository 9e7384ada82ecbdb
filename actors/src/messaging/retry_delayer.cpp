#include "messaging/retry_delayer.hpp"

#include "alarm.hpp"
#include "connections/receiver.hpp"
#include "spawn.hpp"

namespace mailroom::detail {
namespace {

class delayer_state {
public:
  delayer_state(caf::event_based_actor* self, const child_ref&, child_ref receiver, duration poll)
      : self_{self}, receiver_{std::move(receiver)}, poll_{poll} {}

  caf::behavior behavior() {
    sweep();
    return {
        [this](due_in due) { alarm_.ring_by(self_, steady_now() + std::min(due.wait, poll_)); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            sweep();
        },
    };
  }

private:
  void sweep() {
    post(receiver_.current(), sweep_asked{});
    alarm_.ring_by(self_, steady_now() + poll_);
  }

  caf::event_based_actor* self_;
  child_ref receiver_;
  duration poll_;
  alarm alarm_;
};

} // namespace

child_spec retry_delayer(std::string id, const child_ref& receiver, duration poll) {
  return actor_child<delayer_state>(std::move(id), std::chrono::seconds{1}, receiver, poll);
}

} // namespace mailroom::detail
