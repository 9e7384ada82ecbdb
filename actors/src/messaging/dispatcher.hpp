#pragma once

#include "messaging/lifecycle.hpp"
#include "messaging/listener_terms.hpp"
#include "messaging/pace.hpp"
#include "messaging/run_queue.hpp"

#include <mailroom/fleet.hpp>

#include <deque>
#include <mutex>
#include <set>

namespace mailroom::detail {

/// True on a worker's thread, where waiting for a listener to end could be waiting for oneself.
inline thread_local bool on_worker_thread = false;

/// Where a listener and its workers meet. Workers take one job at a time from a shared queue, so a
/// slow message delays none that a free worker could run; actor messages only wake them. It stands
/// outside the actors, so that none of their restarts drops a job.
class dispatcher : public std::enable_shared_from_this<dispatcher> {
public:
  struct wakers {
    std::function<void()> listener;
    std::function<void(int)> worker;
  };

  explicit dispatcher(listener_terms terms) : terms_{std::move(terms)} {}

  const listener_terms& terms() const { return terms_; }
  detail::lifecycle& lifecycle() { return lifecycle_; }
  /// Once, before the actors start.
  void connect(wakers wake);

  // For handles.
  void set_paused(bool paused);
  /// Apart from the program's own pause, so that neither undoes the other.
  void set_paused_by_fleet(bool paused);
  /// Begins to drain. A later call can only shorten the time that handlers have.
  void stop(duration within);
  void wait_until_stopped();
  bool has_busy_worker();
  /// In a handler, or deferred.
  bool has_running_job();
  listener_report report();

  // For workers, and handlers through them.
  /// Ends the jobs in `batch`, and if `more`, refills it. Left empty with `more`, the worker is
  /// woken when there is work.
  void next(int worker, std::vector<job*>& batch, bool more, instant now);
  /// The group's rate has no room for the call that `next` began. Nothing starts until `go_on`,
  /// and if that is long, what was fetched goes back to the group.
  void hold_back(std::vector<job*>& batch, duration wait);
  void go_on();
  void fail(job& running, setback cause);
  void set_reply(job& running, message reply);
  /// The call threw. The members of a batch are run again alone, to find which is to blame.
  void fail_call(std::span<job* const> batch, const setback& cause);
  std::stop_token stop_token(std::span<job* const> batch);
  void defer(job& running);
  void end_deferral(job& deferred, std::optional<setback> cause);

  // For the listener.
  struct demand {
    bool giving_back; // Unstarted jobs must be released before anything more is fetched.
    bool halted;      // Paused or stopping.
    std::optional<instant> stop_by;
    std::size_t messages;
  };
  demand current_demand();
  void add(std::list<job>& arrived, duration round_trip);
  void release_unstarted();
  /// Fires stop tokens that are due, and notices jobs that were fetched in vain.
  void check_clocks(std::list<job>& held, instant now);
  /// Releases even what is running.
  void abandon(std::list<job>& held);
  std::vector<job*> take_finished();
  job* next_for_trial();
  void trial_recorded(job& suspect);
  /// Keeps jobs alive that a stuck handler or a token may still refer to.
  void inherit(std::list<job>& left);

private:
  class waking_lock;

  void end_call(std::vector<job*>& batch, instant now);
  void begin_call(std::vector<job*>& batch, instant now);
  bool can_start(job& next, instant now);
  void let_go(job& running);
  void finish(job& over, job::phase result);
  void put_back(job& begun, instant now);
  bool paused() const { return paused_ || paused_by_fleet_; }
  bool halted() const { return paused() || stop_by_.has_value() || held_back_for_ > long_wait; }
  bool may_start() const { return !halted() && !giving_back_ && held_back_for_.count() == 0; }

  static constexpr duration long_wait{100};

  const listener_terms terms_;
  detail::lifecycle lifecycle_;

  std::mutex mutex_;
  wakers wake_;
  run_queue queue_;
  std::deque<job*> awaiting_trial_;
  std::vector<job*> finished_;
  std::list<job> inherited_;
  // Ids of a failed batch's members that were given back before their run alone.
  std::set<std::string> to_run_alone_;
  pace pace_;
  handler_times times_;
  std::vector<int> idle_workers_;
  int busy_workers_ = 0;
  std::size_t running_jobs_ = 0;
  bool has_news_ = false;
  bool listener_woken_ = false;
  bool giving_back_ = false;
  bool paused_ = false;
  bool paused_by_fleet_ = false;
  duration held_back_for_{};
  std::optional<instant> stop_by_;
  instant interrupt_at_ = instant::max();
};

} // namespace mailroom::detail
