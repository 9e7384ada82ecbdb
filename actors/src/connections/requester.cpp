#include "connections/requester.hpp"

#include "alarm.hpp"
#include "connections/link.hpp"
#include "spawn.hpp"

namespace mailroom::detail {
namespace {

class requester_state {
public:
  requester_state(caf::event_based_actor* self, const child_ref& place,
                  link<transports::publisher>::opener open, request_queue* queue)
      : self_{self}, queue_{*queue}, link_{place, std::move(open)} {}

  caf::behavior behavior() {
    post_to_self(self_, nudge{});
    return {
        [this](nudge) { serve(); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            serve();
        },
    };
  }

private:
  void serve() {
    const bool resting = outage_ && steady_now() < link_.retry_at();
    if (!resting && serve_batch())
      return post_to_self(self_, nudge{});
    if (link_.down())
      alarm_.ring_by(self_, std::min(expire(), link_.retry_at()));
  }

  instant expire() { return queue_.expire(outage_ ? outage_ : late_); }

  /// True if the queue may hold more.
  bool serve_batch() {
    expire();
    auto batch = queue_.take();
    if (batch.empty()) {
      // With nothing to send, it still has to learn when the broker is back, or has room.
      if (link_.down() && steady_now() >= link_.retry_at())
        note(link_.use(steady_now() + queue_.timeout(),
                       [](transports::publisher& broker) { broker.publish({}); }));
      return false;
    }

    std::vector<transports::refusal> refused;
    const auto failure = link_.use(batch.front().deadline, [&](transports::publisher& broker) {
      if (batch.front().call)
        return batch.front().call(dynamic_cast<transports::connection&>(broker));
      std::vector<const transports::publication*> publications;
      publications.reserve(batch.size());
      for (const auto& next : batch)
        publications.push_back(&next.publication);
      refused = broker.publish(publications);
    });
    note(failure);
    if (outage_) {
      queue_.put_back(std::move(batch));
      return false;
    }

    std::vector<std::vector<transports::refusal>> refusals(batch.size());
    for (auto& next : refused)
      refusals[next.publication].push_back(std::move(next));
    for (std::size_t index = 0; index < batch.size(); ++index)
      queue_.complete(batch[index], failure, std::move(refusals[index]));
    return true;
  }

  void note(const std::exception_ptr& failure) {
    outage_ = failure && is_passing(failure) ? failure : nullptr;
  }

  caf::event_based_actor* self_;
  request_queue& queue_;
  link<transports::publisher> link_;
  alarm alarm_;
  std::exception_ptr outage_; // While set, requests wait for the broker until their deadline.
  std::exception_ptr late_ = queue_.timed_out();
};

} // namespace

child_spec requester(std::string id, const link<transports::publisher>::opener& open,
                     request_queue& queue) {
  return actor_child<requester_state, caf::detached>(std::move(id), queue.timeout(), open, &queue);
}

} // namespace mailroom::detail
