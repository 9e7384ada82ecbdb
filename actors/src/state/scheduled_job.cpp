#include "state/scheduled_job.hpp"

#include "connections/link.hpp"
#include "messaging/dispatcher.hpp"
#include "state/names.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <charconv>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

/// Ends the record of a schedule that has yet to fire.
constexpr std::string_view unfired = " new";

/// A time, and then what tells our write from a peer's of the same.
std::string record_of(timestamp time) {
  return fmt::format("{} {}", time.time_since_epoch().count(), random_token(4));
}

timestamp time_in(std::string_view record) {
  std::int64_t time = 0;
  std::from_chars(record.data(), record.data() + record.size(), time);
  return timestamp{duration{time}};
}

} // namespace

timetable::timetable(const schedule_options& options) : options_{options} {
  if (int{!options.cron.empty()} + int{options.every.has_value()} +
          int{options.delay.has_value()} !=
      1)
    throw usage_error{"set exactly one of cron, every and delay"};
  if (!options.cron.empty())
    cron_.emplace(options.cron, options.zone);
  else if (!options.zone.empty())
    throw usage_error{"zone goes only with cron; drop it"};
  for (const auto& [name, time] : {std::pair{"every", options.every},
                                   {"delay", options.delay},
                                   {"tolerance", options.tolerance}})
    if (time && (*time <= duration::zero() || *time > duration{unlimited}))
      throw usage_error{fmt::format("{} must be above zero and within a century", name)};
}

std::string timetable::description() const {
  if (cron_)
    return options_.zone.empty() ? options_.cron : options_.cron + " " + options_.zone;
  return options_.every ? "every " + format_duration(*options_.every)
                        : format_duration(options_.delay.value_or(0ms)) + " after each run";
}

timestamp timetable::next(timestamp last) const {
  return cron_ ? cron_->next(last) : last + options_.every.value_or(options_.delay.value_or(0ms));
}

timestamp timetable::choose(timestamp last, timestamp now) const {
  // After the clock went back, a period goes on from now. A time of day must not fire again.
  if (!cron_ && last > now + 1min)
    return now;
  const auto first = next(last);
  if (first > now || counts_from_the_end() || options_.missed == missed_firings::run_all)
    return first;
  const auto newest = latest(last, now);
  const bool too_late =
      options_.missed == missed_firings::skip && now - newest > options_.tolerance;
  return too_late ? next(newest) : newest;
}

/// Of the firings that are due, of which there is one at least.
timestamp timetable::latest(timestamp last, timestamp now) const {
  if (options_.every)
    return now - (now - last) % *options_.every;
  // Backwards in growing steps, since it may have been down for millions of firings.
  auto found = timestamp::max();
  for (duration back = 1s; found > now; back *= 2)
    found = next(std::max(last, now - back));
  for (auto later = next(found); later <= now; later = next(later))
    found = later;
  return found;
}

void scheduled_job::begin(const std::function<chore(std::function<instant()>)>& start_actor) {
  const std::lock_guard lock{mutex_};
  if (stop_by_)
    return;
  last_ = wall_now();
  due_ = timestamp::min();
  actor_ = start_actor([self = shared_from_this()] { return self->step(); });
}

void scheduled_job::request_stop(duration within) {
  const std::lock_guard lock{mutex_};
  const auto deadline = steady_now() + within;
  stop_by_ = std::min(stop_by_.value_or(deadline), deadline);
  interrupt_at_ = std::min(interrupt_at_, deadline - std::min<duration>(within / 5, 3s));
  changed_.notify_all();
}

bool scheduled_job::is_stopping() {
  const std::lock_guard lock{mutex_};
  return stop_by_.has_value();
}

bool scheduled_job::ended_by(instant deadline) {
  std::unique_lock lock{mutex_};
  for (auto now = steady_now(); running_; now = steady_now()) {
    if (now >= interrupt_at_ && !interrupt_.stop_requested()) {
      auto source = interrupt_;
      lock.unlock();
      source.request_stop();
      lock.lock();
      continue;
    }
    const auto given_up_at = stop_by_.value_or(instant::max());
    if (now >= std::min(deadline, given_up_at))
      return now >= given_up_at;
    changed_.wait_until(lock,
                        std::min(deadline, now < interrupt_at_ ? interrupt_at_ : given_up_at));
  }
  return true;
}

void scheduled_job::stop() {
  request_stop(setup_.shutdown_timeout);
  if (on_worker_thread)
    return wake();
  ended_by(instant::max());
  retire();
}

void scheduled_job::retire() {
  const std::lock_guard lock{mutex_};
  if (actor_.retire)
    std::exchange(actor_.retire, nullptr)();
}

bool scheduled_job::is_over() {
  const std::lock_guard lock{mutex_};
  return stop_by_ && !running_ && !actor_.retire;
}

timestamp scheduled_job::due() {
  const std::lock_guard lock{mutex_};
  return stop_by_ ? timestamp::max() : due_;
}

bool scheduled_job::is_busy() {
  const std::lock_guard lock{mutex_};
  return running_ || (!stop_by_ && due_ <= wall_now());
}

void scheduled_job::wake() {
  const std::lock_guard lock{mutex_};
  if (actor_.wake)
    actor_.wake();
}

schedule_report scheduled_job::report() {
  const std::lock_guard lock{mutex_};
  return seen_;
}

void scheduled_job::note_times(std::optional<timestamp> last, std::optional<timestamp> next) {
  const std::lock_guard lock{mutex_};
  seen_.last = std::max(seen_.last, last);
  seen_.next = next;
}

instant scheduled_job::step() {
  std::unique_lock lock{mutex_};
  // `due_` was worked out on a clock that has since gone back.
  if (const auto now = wall_now(); now < std::exchange(stepped_at_, now))
    due_ = now;
  if (!stop_by_ && due_ <= wall_now()) {
    running_ = true;
    interrupt_ = {};
    lock.unlock();
    auto due = wall_now() + 250ms;
    try {
      due = setup_.keeper ? take_turn_among_replicas() : take_turn_alone();
    } catch (const error& failure) {
      // The link has reported the outage.
      log::debug(failure.what());
    }
    lock.lock();
    due_ = due;
    running_ = false;
    changed_.notify_all();
  }
  if (!stop_by_) // The clock may be set meanwhile, so no wait is long.
    return steady_now() + std::min<duration>(due_ - wall_now(), 1s);
  lock.unlock();
  retire();
  return instant::max();
}

timestamp scheduled_job::take_turn_alone() {
  const auto now = wall_now();
  const auto time = setup_.timetable.choose(last_, now);
  note_times(std::nullopt, time);
  if (time > now)
    return time;
  run(time, {});
  last_ = setup_.timetable.counts_from_the_end() ? wall_now() : time;
  return now;
}

/// The store's record holds the last firing, and only ever moves on from the value that was read.
/// So a firing is claimed once, however late or early a replica believes it to be. The lease keeps
/// runs from overlapping.
timestamp scheduled_job::take_turn_among_replicas() {
  const auto& table = setup_.timetable;
  const auto seen = swap_record(std::nullopt, std::nullopt); // A look that also tells the time.
  const auto local_now = wall_now();
  const auto skew = seen.now - local_now;
  // A damaged record must not pass for a firing in 1970.
  if (!seen.found || time_in(*seen.found) <= timestamp{}) {
    swap_record(seen.found, record_of(last_ + skew).append(unfired));
    return local_now;
  }
  // For when the store comes back empty: what has fired by now is not to be run again.
  last_ = local_now;
  if (unconfirmed_ && unconfirmed_->record != seen.found)
    unconfirmed_.reset();
  const auto time =
      unconfirmed_ ? unconfirmed_->time : table.choose(time_in(*seen.found), seen.now);
  note_times(seen.found->ends_with(unfired) ? std::nullopt : std::optional{time_in(*seen.found)},
             time);
  if (time > seen.now)
    return time - skew;

  kv_operation locking{
      .space = setup_.space, .key = "running", .lifetime = setup_.lease, .durable = true};
  const auto turn = setup_.keeper->take(locking);
  if (!turn)
    return local_now + std::clamp<duration>(table.next(seen.now) - seen.now, 10ms, 1s);
  if (is_stopping())
    return local_now;
  const auto record = record_of(table.counts_from_the_end() ? seen.now : time);
  unconfirmed_ = {record, time};
  const bool is_ours = swap_record(seen.found, record).applied;
  unconfirmed_.reset();
  if (is_ours) {
    run(time, turn->stop_token());
    // By the store's own word, since `skew` is short by the time that its answer took.
    if (table.counts_from_the_end())
      swap_record(record, record_of(swap_record(std::nullopt, std::nullopt).now));
  }
  return local_now;
}

kv_operation scheduled_job::swap_record(std::optional<std::string> expected,
                                        std::optional<std::string> value) {
  const bool writes = value.has_value();
  return setup_.keeper->link().run({.action = kv_action::write,
                                    .space = setup_.space,
                                    .key = "last",
                                    .value = std::move(value),
                                    .conditional = true,
                                    .expected = std::move(expected),
                                    .durable = writes});
}

void scheduled_job::run(timestamp time, const std::stop_token& lost) {
  const std::stop_callback pass_on{lost,
                                   [source = interrupt_]() mutable { source.request_stop(); }};
  const auto& table = setup_.timetable;
  note_times(time, table.counts_from_the_end() ? std::nullopt : std::optional{table.next(time)});
  std::unique_lock lock{mutex_};
  seen_.running = true;
  lock.unlock();
  std::string failure;
  try {
    setup_.run({time, interrupt_.get_token()});
  } catch (...) {
    failure = text_of(std::current_exception());
    log::error(fmt::format("schedule {} failed: {}", name(), failure));
  }
  lock.lock();
  seen_.running = false;
  seen_.last_error = std::move(failure);
}

} // namespace mailroom::detail

void mailroom::schedule::stop() const {
  if (job_)
    job_->stop();
}
