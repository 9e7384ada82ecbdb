#pragma once

#include <mailroom/fleet.hpp>
#include <mailroom/schedule.hpp>

#include <functional>
#include <map>
#include <mutex>
#include <vector>

namespace mailroom::detail {

class shared_state;

/// An app's schedules. Any thread may use it.
class scheduler {
public:
  explicit scheduler(shared_state& state) : state_{state} {}

  schedule add(std::string_view name, const schedule_options& options,
               std::function<void(const firing&)> run);
  void start();
  void request_stop(duration within);
  bool drained_by(instant deadline);
  void stop();
  /// Of those that have not been stopped, or still run.
  std::vector<schedule_report> report();

  // For whoever moves wall_now().
  /// The first time at which a schedule is due. It is settled while none is busy.
  std::optional<timestamp> next_firing();
  void clock_moved();
  /// True while a firing is running, or due and about to.
  bool is_busy();

private:
  void begin(scheduled_job& job);
  std::vector<std::shared_ptr<scheduled_job>> all();

  shared_state& state_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<scheduled_job>> jobs_;
  std::map<std::string, int> lives_; // A stopped schedule's actor may linger.
  bool started_ = false;
  bool stopped_ = false;
};

} // namespace mailroom::detail
