// The dispatcher as the listener and its handles use it.

#include "messaging/waking_lock.hpp"

#include <algorithm>

namespace mailroom::detail {

using namespace std::chrono_literals;

void dispatcher::connect(wakers wake) {
  const std::lock_guard lock{mutex_};
  wake_ = std::move(wake);
}

void dispatcher::set_paused(bool paused) {
  const waking_lock lock{*this};
  paused_ = paused;
  has_news_ = true;
  listener_woken_ = false;
}

void dispatcher::set_paused_by_fleet(bool paused) {
  const waking_lock lock{*this};
  paused_by_fleet_ = paused;
  has_news_ = true;
  listener_woken_ = false;
}

listener_report dispatcher::report() {
  listener_report made{.destination = terms_.group().destination,
                       .group = terms_.group().name,
                       .concurrency = lifecycle_.ended_by({}) ? 0 : terms_.concurrency,
                       .stats = lifecycle_.stats()};
  const std::lock_guard lock{mutex_};
  made.paused = paused();
  made.running = static_cast<std::int64_t>(running_jobs_);
  made.times = times_;
  return made;
}

void dispatcher::stop(duration within) {
  lifecycle_.end_unless_begun();
  const waking_lock lock{*this};
  const auto deadline = steady_now() + within;
  stop_by_ = std::min(stop_by_.value_or(deadline), deadline);
  interrupt_at_ = std::min(interrupt_at_, deadline - std::min<duration>(within / 5, 3s));
  has_news_ = true;
  listener_woken_ = false;
}

void dispatcher::wait_until_stopped() {
  lifecycle_.ended_by(steady_now() + terms_.shutdown_timeout + terms_.broker_timeout + 1s);
  if (!has_busy_worker())
    lifecycle_.removed_by(steady_now() + 5s);
}

bool dispatcher::has_busy_worker() {
  const std::lock_guard lock{mutex_};
  return busy_workers_ > 0;
}

bool dispatcher::has_running_job() {
  const std::lock_guard lock{mutex_};
  return running_jobs_ > 0;
}

dispatcher::demand dispatcher::current_demand() {
  const std::lock_guard lock{mutex_};
  demand now{giving_back_, halted(), stop_by_, 0};
  const auto at_once = terms_.batch_size * std::max(terms_.concurrency - busy_workers_, 0);
  auto ahead = std::min(terms_.batch_size * pace_.calls_ahead(terms_.concurrency),
                        terms_.most_in_flight.messages / 2);
  if (const auto& rate = terms_.rate)
    ahead = std::min(ahead, static_cast<std::size_t>(rate->count * long_wait / rate->per));
  // Waiting until half is used up keeps fetches large.
  if (const auto queued = queue_.queued(); queued < at_once + (ahead + 1) / 2) {
    now.messages = at_once + ahead - queued;
    // All that was fetched waits for a key, so look twice as far for another.
    if (queued == 0 && at_once > 0)
      now.messages += queue_.in_lanes();
  }
  return now;
}

void dispatcher::add(std::list<job>& arrived, duration round_trip) {
  const waking_lock lock{*this};
  if (!arrived.empty())
    pace_.record_round_trip(round_trip);
  for (auto& next : arrived) {
    if (!to_run_alone_.empty() && to_run_alone_.erase(std::string{next.body().id()}) > 0)
      next.runs_alone = true;
    queue_.push(next);
  }
}

void dispatcher::release_unstarted() {
  const std::lock_guard lock{mutex_};
  // Those that peers took never come back.
  if (to_run_alone_.size() > terms_.most_in_flight.messages)
    to_run_alone_.clear();
  for (auto* unstarted : queue_.drain()) {
    if (unstarted->runs_alone)
      to_run_alone_.emplace(unstarted->body().id());
    finish(*unstarted, job::phase::released);
  }
  for (auto* suspect : std::exchange(awaiting_trial_, {}))
    finish(*suspect, job::phase::released);
  giving_back_ = false;
}

void dispatcher::check_clocks(std::list<job>& held, instant now) {
  std::vector<std::stop_source> to_fire;
  {
    const std::lock_guard lock{mutex_};
    const bool all_busy = busy_workers_ >= terms_.concurrency;
    for (auto& next : held) {
      const bool lease_in_doubt = now > next.lease_until.load();
      if (next.stage < job::phase::running) {
        const bool hoarded = all_busy && now - next.since > pace_.longest_wait();
        if (hoarded)
          pace_.forget();
        giving_back_ = giving_back_ || hoarded || lease_in_doubt;
      } else if (next.stage == job::phase::running && next.interrupted == job::interruption::none) {
        if (lease_in_doubt)
          next.interrupted = job::interruption::lease;
        else if (now >= interrupt_at_)
          next.interrupted = job::interruption::shutdown;
        else if (terms_.timeout && now - next.since >= *terms_.timeout)
          next.interrupted = job::interruption::timeout;
        if (next.interrupted != job::interruption::none)
          to_fire.push_back(next.stop);
      }
    }
  }
  // Users' stop callbacks run here, and may do what a handler may: settle, or stop the listener.
  on_worker_thread = true;
  for (auto& source : to_fire)
    source.request_stop();
  on_worker_thread = false;
}

void dispatcher::abandon(std::list<job>& held) {
  const std::lock_guard lock{mutex_};
  for (auto& next : held) {
    if (next.stage == job::phase::running) {
      next.abandoned = true;
      finish(next, job::phase::released);
    }
  }
}

std::vector<job*> dispatcher::take_finished() {
  const std::lock_guard lock{mutex_};
  has_news_ = listener_woken_ = false;
  return std::exchange(finished_, {});
}

job* dispatcher::next_for_trial() {
  const std::lock_guard lock{mutex_};
  return awaiting_trial_.empty() ? nullptr : awaiting_trial_.front();
}

void dispatcher::trial_recorded(job& suspect) {
  const waking_lock lock{*this};
  if (std::erase(awaiting_trial_, &suspect) == 0)
    return;
  suspect.stage = job::phase::unstarted;
  suspect.trial_recorded = true;
  suspect.since = steady_now();
  queue_.resume(suspect);
}

void dispatcher::inherit(std::list<job>& left) {
  const std::lock_guard lock{mutex_};
  inherited_.splice(inherited_.end(), left);
}

} // namespace mailroom::detail
