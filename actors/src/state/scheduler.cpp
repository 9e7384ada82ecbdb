#include "state/scheduler.hpp"

#include "state/names.hpp"
#include "state/scheduled_job.hpp"
#include "state/shared_state.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

timetable timetable_of(const std::string& name, const schedule_options& options) {
  try {
    return timetable{options};
  } catch (const usage_error& failure) {
    throw usage_error{fmt::format("schedule {}: {}", name, failure.what())};
  }
}

} // namespace

schedule scheduler::add(std::string_view name, const schedule_options& options,
                        std::function<void(const firing&)> run) {
  const auto part = checked_name("schedule", name);
  scheduled_job::setup setup{.name = part,
                             .timetable = timetable_of(part, options),
                             .run = std::move(run),
                             .space = state_.space("schedule", part),
                             .lease = state_.settings.time("mailroom.lock.lease"),
                             .shutdown_timeout = state_.settings.time("mailroom.shutdown.timeout")};
  if (!options.on_every_replica)
    setup.keeper = state_.leases(
        state_.use({"a schedule", "every replica runs each firing", true, kept_in::lock_store}));
  const auto job = std::make_shared<scheduled_job>(std::move(setup));

  const std::lock_guard lock{mutex_};
  if (stopped_)
    throw usage_error{"this app has been stopped; schedule before that, or make another app"};
  std::erase_if(jobs_, [](const auto& old) { return old->is_over(); });
  if (std::ranges::any_of(jobs_,
                          [&](auto& old) { return old->name() == part && !old->is_stopping(); }))
    throw usage_error{fmt::format("this app has a schedule named {}; stop it, or choose another "
                                  "name",
                                  part)};
  jobs_.push_back(job);
  if (started_)
    begin(*job);
  return schedule{job};
}

void scheduler::begin(scheduled_job& job) {
  const int life = ++lives_[job.name()];
  job.begin([&](std::function<instant()> step) {
    return state_.start_chore(
        {.id = fmt::format("schedule-{}{}", job.name(), life > 1 ? fmt::format("#{}", life) : ""),
         .stop_within = std::chrono::milliseconds{500},
         .step = std::move(step),
         .runs_handlers = true});
  });
}

void scheduler::start() {
  const std::lock_guard lock{mutex_};
  if (!std::exchange(started_, true))
    for (const auto& job : jobs_)
      begin(*job);
}

std::vector<std::shared_ptr<scheduled_job>> scheduler::all() {
  const std::lock_guard lock{mutex_};
  return jobs_;
}

void scheduler::request_stop(duration within) {
  const std::lock_guard lock{mutex_};
  stopped_ = true;
  for (const auto& job : jobs_)
    job->request_stop(within);
}

bool scheduler::drained_by(instant deadline) {
  for (;;) {
    // Each in turn and briefly, since it is a waiter that fires a run's stop token.
    const auto pause = std::min(deadline, steady_now() + std::chrono::milliseconds{20});
    if (std::ranges::count_if(all(), [pause](auto& job) { return !job->ended_by(pause); }) == 0)
      return true;
    if (steady_now() >= deadline)
      return false;
  }
}

void scheduler::stop() {
  drained_by(instant::max());
  for (const auto& job : all())
    job->retire();
}

std::vector<schedule_report> scheduler::report() {
  std::vector<schedule_report> reports;
  for (const auto& job : all())
    if (auto made = job->report(); made.running || !job->is_stopping())
      reports.push_back(std::move(made));
  return reports;
}

std::optional<timestamp> scheduler::next_firing() {
  auto first = timestamp::max();
  for (const auto& job : all())
    first = std::min(first, job->due());
  return first == timestamp::max() ? std::nullopt : std::optional{first};
}

void scheduler::clock_moved() {
  for (const auto& job : all())
    job->wake();
}

bool scheduler::is_busy() {
  return std::ranges::any_of(all(), &scheduled_job::is_busy);
}

} // namespace mailroom::detail
