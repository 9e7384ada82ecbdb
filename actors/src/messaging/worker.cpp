#include "messaging/worker.hpp"

#include "alarm.hpp"
#include "messaging/compression.hpp"
#include "messaging/tracing.hpp"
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
    // An earlier life may have been waiting for room.
    if (setup_.work->terms().rate)
      await_room();
    post_to_self(self_, nudge{});
    return {
        [this](nudge) {
          if (room_at_ != timestamp{})
            await_room();
          take_turn();
        },
        [this](ring rung) {
          if (alarm_.accept(rung))
            await_room();
        },
    };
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
      if (!has_room())
        continue;
      if (const auto jobs = readable_jobs(); !jobs.empty())
        run(jobs, interceptors.get());
    }
  }

  bool has_room() {
    const auto& take_room = setup_.work->terms().take_room;
    const auto wait = take_room ? take_room(batch_.size()) : 0ms;
    if (wait == 0ms)
      return true;
    setup_.work->hold_back(batch_, wait);
    room_at_ = wall_now() + wait;
    await_room();
    return false;
  }

  /// In short steps, since the clock may be set meanwhile.
  void await_room() {
    const auto left = room_at_ - wall_now();
    if (left > 0ms && left <= setup_.work->terms().rate->per)
      return alarm_.ring_by(self_, steady_now() + std::min<duration>(left, 250ms));
    room_at_ = {};
    setup_.work->go_on();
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
    const handled_trace trace{jobs};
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
  alarm alarm_;
  timestamp room_at_{};
};

} // namespace

child_spec worker(std::string id, int index, const worker_setup& setup) {
  return actor_child<worker_state, caf::detached>(
      std::move(id), setup.work->terms().shutdown_timeout, index, setup);
}

} // namespace mailroom::detail
