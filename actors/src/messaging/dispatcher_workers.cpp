// The dispatcher as workers and handlers use it.

#include "messaging/verdict.hpp"
#include "messaging/waking_lock.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

void record(handler_times& times, std::chrono::nanoseconds call) {
  const auto& bounds = handler_times::bounds_us;
  const auto* const bound = std::ranges::find_if(
      bounds, [call](std::int64_t most) { return call <= std::chrono::microseconds{most}; });
  ++times.calls[bound - bounds.begin()];
  times.total += call;
}

} // namespace

void dispatcher::next(int worker, std::vector<job*>& batch, bool more, instant now) {
  const waking_lock lock{*this};
  if (batch.empty())
    std::erase(idle_workers_, worker);
  else
    end_call(batch, now);
  if (!more)
    return;

  while (batch.empty() && queue_.queued() > 0 && may_start()) {
    queue_.take({terms_.batch_size, terms_.most_in_flight.bytes}, batch);
    std::erase_if(batch, [&](job* next) { return !can_start(*next, now); });
  }
  if (batch.empty()) {
    idle_workers_.push_back(worker);
    has_news_ = true;
  } else {
    begin_call(batch, now);
  }
}

bool dispatcher::can_start(job& next, instant now) {
  // After a pause of the whole process, a peer may have it by now.
  giving_back_ = giving_back_ || now > next.lease_until.load(std::memory_order_relaxed);
  if (giving_back_) {
    finish(next, job::phase::released);
  } else if (const auto expiry = next.body().expires_at(); expiry && wall_now() > *expiry) {
    finish(next, job::phase::expired);
  } else if (next.leased.history.deaths >= fatal_deaths) {
    next.failure = std::make_unique<setback>(
        setback{setback::kind::rejected, fmt::format("its process died {} times while handling it",
                                                     next.leased.history.deaths)});
    finish(next, job::phase::ran);
  } else if (next.is_suspect() && !next.trial_recorded) {
    next.stage = job::phase::awaiting_trial;
    awaiting_trial_.push_back(&next);
    has_news_ = true;
  } else {
    return true;
  }
  return false;
}

void dispatcher::begin_call(std::vector<job*>& batch, instant now) {
  ++busy_workers_;
  running_jobs_ += batch.size();
  for (auto* started : batch) {
    started->stage = job::phase::running;
    started->since = now;
    started->holders = 1;
  }
}

void dispatcher::end_call(std::vector<job*>& batch, instant now) {
  --busy_workers_;
  pace_.record(now - batch.front()->since);
  record(times_, now - batch.front()->since);

  // In reverse, so that those which are put back keep their order.
  for (auto index = batch.size(); index-- > 0;) {
    auto& ended = *batch[index];
    const bool timed_out = ended.interrupted == job::interruption::timeout &&
                           ended.stop.stop_requested() && !ended.declared_done;
    if (batch.size() > 1 && (ended.runs_alone || timed_out) && !ended.failure &&
        ended.holders == 1 && ended.stage == job::phase::running) {
      ended.runs_alone = true;
      put_back(ended, now);
      batch[index] = nullptr;
    }
  }
  for (auto* ended : batch)
    if (ended != nullptr)
      let_go(*ended);
  batch.clear();
}

void dispatcher::put_back(job& begun, instant now) {
  begun.stage = job::phase::unstarted;
  begun.since = now;
  begun.interrupted = job::interruption::none;
  begun.stop = std::stop_source{std::nostopstate};
  begun.declared_done = false;
  begun.reply.reset();
  --running_jobs_;
  queue_.put_back(begun);
}

void dispatcher::hold_back(std::vector<job*>& batch, duration wait) {
  const waking_lock lock{*this};
  --busy_workers_;
  for (; !batch.empty(); batch.pop_back())
    if (batch.back()->stage == job::phase::running)
      put_back(*batch.back(), steady_now());
  held_back_for_ = wait;
  has_news_ = true;
}

void dispatcher::go_on() {
  const waking_lock lock{*this};
  held_back_for_ = {};
  has_news_ = true;
}

void dispatcher::let_go(job& running) {
  if (running.stage != job::phase::running || --running.holders > 0)
    return;
  running.decompressed.reset();
  running.gave_up = running.stop.stop_requested() && !running.declared_done;
  running.ended_in_shutdown = stop_by_.has_value();
  finish(running, job::phase::ran);
}

void dispatcher::finish(job& over, job::phase result) {
  running_jobs_ -= over.stage == job::phase::running ? 1 : 0;
  over.stage = result;
  queue_.leave(over);
  finished_.push_back(&over);
  has_news_ = true;
}

void dispatcher::fail(job& running, setback cause) {
  const std::lock_guard lock{mutex_};
  if (running.stage == job::phase::running)
    running.failure = std::make_unique<setback>(std::move(cause));
}

void dispatcher::set_reply(job& running, message reply) {
  auto kept = std::make_unique<const message>(std::move(reply));
  const std::lock_guard lock{mutex_};
  if (running.stage == job::phase::running)
    running.reply = std::move(kept);
}

void dispatcher::fail_call(std::span<job* const> batch, const setback& cause) {
  const std::lock_guard lock{mutex_};
  for (auto* member : batch) {
    if (member->stage != job::phase::running || (batch.size() > 1 && member->failure))
      continue;
    if (batch.size() > 1 && cause.is != setback::kind::postponed && member->holders == 1)
      member->runs_alone = true;
    else
      member->failure = std::make_unique<setback>(cause);
  }
}

std::stop_token dispatcher::stop_token(std::span<job* const> batch) {
  std::unique_lock lock{mutex_};
  bool is_due = false;
  // A deferred member may have a source of its own by now, and keeps it.
  auto& shared = batch.front()->stop;
  for (auto* member : batch) {
    if (member->stop.stop_possible())
      continue;
    member->stop = shared.stop_possible() ? shared : std::stop_source{};
    is_due = is_due || member->interrupted != job::interruption::none;
  }
  auto source = shared;
  lock.unlock();
  if (is_due)
    source.request_stop();
  return source.get_token();
}

void dispatcher::defer(job& running) {
  const std::lock_guard lock{mutex_};
  ++running.holders;
}

void dispatcher::end_deferral(job& deferred, std::optional<setback> cause) {
  const waking_lock lock{*this};
  if (cause && !deferred.failure && deferred.stage == job::phase::running)
    deferred.failure = std::make_unique<setback>(std::move(*cause));
  deferred.declared_done = !cause;
  let_go(deferred);
}

} // namespace mailroom::detail
