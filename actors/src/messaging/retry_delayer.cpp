#include "messaging/retry_delayer.hpp"

#include "alarm.hpp"
#include "connections/receiver.hpp"
#include "spawn.hpp"

namespace mailroom::detail {
namespace {

class delayer_state {
public:
  delayer_state(caf::event_based_actor* self, const child_ref&, std::vector<child_ref> receivers,
                duration poll)
      : self_{self}, receivers_{std::move(receivers)}, poll_{poll} {}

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
    for (const auto& receiver : receivers_)
      post(receiver.current(), sweep_asked{});
    alarm_.ring_by(self_, steady_now() + poll_);
  }

  caf::event_based_actor* self_;
  std::vector<child_ref> receivers_;
  duration poll_;
  alarm alarm_;
};

} // namespace

child_spec retry_delayer(std::string id, const std::vector<child_ref>& receivers, duration poll) {
  return actor_child<delayer_state>(std::move(id), std::chrono::seconds{1}, receivers, poll);
}

} // namespace mailroom::detail
