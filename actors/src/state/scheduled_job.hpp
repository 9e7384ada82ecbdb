#pragma once

#include "state/lease.hpp"

#include <mailroom/fleet.hpp>
#include <mailroom/schedule.hpp>

namespace mailroom::detail {

/// When a schedule fires, given when it last did.
class timetable {
public:
  /// Throws usage_error.
  explicit timetable(const schedule_options& options);

  bool counts_from_the_end() const { return options_.delay.has_value(); }
  std::string description() const;
  timestamp next(timestamp last) const;
  /// The firing to run, which is still to come if none is due.
  timestamp choose(timestamp last, timestamp now) const;

private:
  timestamp latest(timestamp last, timestamp now) const;

  schedule_options options_;
  std::optional<cron> cron_;
};

/// One schedule on this replica, and the actor that runs it. It goes by wall_now().
class scheduled_job : public std::enable_shared_from_this<scheduled_job> {
public:
  struct setup {
    std::string name;
    detail::timetable timetable;
    std::function<void(const firing&)> run;
    std::shared_ptr<lease_keeper> keeper; // Null if it runs on every replica.
    std::string space;
    duration lease;
    duration shutdown_timeout;
  };

  explicit scheduled_job(setup given) : setup_{std::move(given)} {}

  const std::string& name() const { return setup_.name; }
  void begin(const std::function<chore(std::function<instant()>)>& start_actor);
  /// Begins no more runs. A later call can only shorten the time that a running one has.
  void request_stop(duration within);
  bool is_stopping();
  /// After request_stop. True once the run has ended or been given up on.
  bool ended_by(instant deadline);
  /// Stops it, and waits for that unless the caller may be what it would wait for.
  void stop();
  /// Ends its actor.
  void retire();
  bool is_over();

  /// When it next looks for a firing to run.
  timestamp due();
  /// Running, or due and about to be.
  bool is_busy();
  void wake();
  schedule_report report();

private:
  instant step();
  timestamp take_turn_alone();
  timestamp take_turn_among_replicas();
  kv_operation swap_record(std::optional<std::string> expected, std::optional<std::string> value);
  void note_times(std::optional<timestamp> last, std::optional<timestamp> next);
  void run(timestamp time, const std::stop_token& lost);

  const setup setup_;

  // The actor's own.
  timestamp last_{}; // When it began, and then, if it runs alone, last fired.
  timestamp stepped_at_{};
  struct claim {
    std::string record;
    timestamp time;
  };
  std::optional<claim> unconfirmed_; // The store may have taken it.

  std::mutex mutex_;
  std::condition_variable changed_;
  chore actor_;
  timestamp due_ = timestamp::max();
  bool running_ = false;
  std::stop_source interrupt_;
  instant interrupt_at_ = instant::max();
  std::optional<instant> stop_by_;
  schedule_report seen_{setup_.name, setup_.timetable.description()};
};

} // namespace mailroom::detail
