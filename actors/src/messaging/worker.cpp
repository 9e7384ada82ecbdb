#include "messaging/worker.hpp"

#include "alarm.hpp"
#include "messaging/compression.hpp"
#include "messaging/verdict.hpp"
#include "runtime.hpp"
#include "spawn.hpp"
#include "transactions/durable_call.hpp"

#include <algorithm>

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
    const auto interceptors = takes_replies_ ? nullptr : setup_.owner->interceptors.current();
    auto now = steady_now();
    for (const auto turn_ends = now + 10ms;; now = steady_now()) {
      const bool more = now < turn_ends;
      setup_.work->next(index_, batch_, more, now);
      if (!more)
        return post_to_self(self_, nudge{});
      if (batch_.empty())
        return;
      if (const auto jobs = readable_jobs(); !jobs.empty())
        run(jobs, interceptors.get());
    }
  }

  /// The batch, less those that fail to decompress.
  std::span<job* const> readable_jobs() {
    if (std::ranges::none_of(batch_, &job::decompressed_size))
      return batch_;
    readable_.clear();
    const auto& terms = setup_.work->terms();
    for (auto* next : batch_) {
      try {
        if (next->decompressed_size > 0 && !next->decompressed)
          next->decompressed =
              std::make_unique<const message>(decompress(next->body(), terms.largest_payload));
        readable_.push_back(next);
      } catch (...) {
        setup_.work->fail(*next,
                          classify(std::current_exception(), terms, next->leased.history.attempt));
      }
    }
    return readable_;
  }

  void run(std::span<job* const> jobs, const std::vector<interceptor>* interceptors) {
    handling call{*setup_.work, jobs, durable_};
    // Inside the interceptors, so that one which swallows a failure cannot commit half the work.
    const auto handle = [&] { durable_.around(*jobs.front(), [&] { setup_.handler(call); }); };
    try {
      if (interceptors == nullptr)
        handle();
      else
        run_wrapped(*interceptors, &interceptor::handle, call, handle);
    } catch (...) {
      setup_.work->fail_call(
          jobs, classify(std::current_exception(), setup_.work->terms(), call.attempt()));
    }
  }

  caf::event_based_actor* self_;
  int index_;
  worker_setup setup_;
  bool takes_replies_ = is_reply_channel(setup_.work->terms().group().destination);
  durable_call durable_{*setup_.owner, setup_.work->terms()};
  std::vector<job*> batch_;
  std::vector<job*> readable_;
};

} // namespace

child_spec worker(std::string id, int index, const worker_setup& setup) {
  return actor_child<worker_state, caf::detached>(
      std::move(id), setup.work->terms().shutdown_timeout, index, setup);
}

} // namespace mailroom::detail
