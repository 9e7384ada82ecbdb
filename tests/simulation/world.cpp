#include "world.hpp"

#include "jitter.hpp"

#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/log.hpp>

#include <caf/actor_system_config.hpp>
#include <caf/scheduler/test_coordinator.hpp>

#include <deque>

namespace simulation {
namespace {

constexpr mailroom::instant steady_start{24h};
constexpr mailroom::timestamp wall_start{std::chrono::sys_days{std::chrono::year{2030} / 1 / 1}};
constexpr int most_turns_at_one_time = 50'000;

struct threadless : caf::actor_system_config {
  threadless() {
    mailroom::detail::configure(*this);
    set("scheduler.policy", caf::atom("testing"));
  }
};

} // namespace

struct machine {
  struct stall {
    caf::actor actor;
    const caf::resumable* job;
    duration until;
  };

  machine() { system.await_actors_before_shutdown(false); }
  ~machine() { mailroom::detail::release_logger_on_this_thread(system); }

  bool is_stalled(const caf::resumable* job) const {
    return std::ranges::find(stalls, job, &stall::job) != stalls.end();
  }

  threadless config;
  caf::actor_system system{config};
  caf::scheduler::test_coordinator& scheduler =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler());
  duration paused_until{};
  std::vector<stall> stalls;
};

/// An actor system takes longer to make than a schedule takes to run, so they are used again.
struct machine_pool {
  std::deque<machine> made;
};

laboratory::laboratory() : machines_{std::make_unique<machine_pool>()} {}

laboratory::~laboratory() = default;

result laboratory::run(const schedule& play, std::uint64_t seed, bool traced) {
  mailroom::log::set_level("off");
  world sim{*machines_, seed, traced};
  play(sim);
  return sim.outcome();
}

world::world(machine_pool& machines, std::uint64_t seed, bool traced)
    : pool_{machines}, random_{seed}, traced_{traced} {
  mailroom::detail::jitter_source().seed(static_cast<std::uint32_t>(random_()));
  move_to(0ms);
}

world::~world() {
  for (auto* host : machines_)
    wipe(*host);
  mailroom::detail::still_instant = mailroom::instant::min();
  mailroom::detail::still_time = mailroom::timestamp::min();
}

void world::jump_wall_clock(duration by) {
  note("the wall clock jumps by {} ms", by.count());
  wall_offset_ += by;
  move_to(now_);
}

machine& world::add_machine() {
  if (pool_.made.size() == machines_.size())
    pool_.made.emplace_back();
  auto& added = *machines_.emplace_back(&pool_.made[machines_.size()]);
  added.scheduler.clock().current_time = steady_start + now_;
  return added;
}

caf::actor_system& world::system_of(machine& host) {
  return host.system;
}

void world::pause(machine& host, duration span) {
  host.paused_until = std::max(host.paused_until, now_ + span);
}

void world::stall(machine& host, const caf::actor& actor, duration span) {
  if (actor)
    host.stalls.push_back(
        {actor, dynamic_cast<caf::resumable*>(caf::actor_cast<caf::abstract_actor*>(actor)),
         now_ + span});
}

void world::wipe(machine& host) {
  host.paused_until = {};
  host.stalls.clear();
  do {
    host.scheduler.run();
    mailroom::detail::drop_delayed_messages(host.system);
  } while (host.scheduler.has_job());
  std::erase_if(tasks_, [&](const auto& next) { return next.second.host == &host; });
}

void world::after(duration wait, task work, machine* host) {
  tasks_.emplace(now_ + wait, planned{std::move(work), host});
}

bool world::run_until(const std::function<bool()>& done, duration limit) {
  for (int turns = 0; outcome_.violation.empty(); ++turns) {
    require(turns < most_turns_at_one_time, "the actors spin, and let no time pass");
    if (take_turn())
      continue;
    if (done())
      return true;
    if (now_ >= limit)
      break;
    const auto next = next_event(limit);
    turns = next > now_ ? 0 : turns;
    move_to(next);
  }
  return false;
}

void world::run_for(duration span) {
  run_until([] { return false; }, now_ + span);
}

bool world::take_turn() {
  // Each candidate replaces the choice with a chance of one in so many, which is fair to all.
  std::int64_t candidates = 0;
  const auto is_chosen = [&] { return ++candidates == 1 || below(candidates) == 0; };

  auto chosen_task = tasks_.end();
  for (auto next = tasks_.begin(); next != tasks_.end() && next->first <= now_; ++next)
    if (const auto* host = next->second.host; (!host || host->paused_until <= now_) && is_chosen())
      chosen_task = next;

  machine* chosen_host = nullptr;
  caf::resumable** chosen_job = nullptr;
  for (auto* host : machines_) {
    if (host->paused_until > now_ || !host->scheduler.has_job())
      continue;
    for (auto& job : host->scheduler.jobs) {
      if (!host->is_stalled(job) && is_chosen()) {
        chosen_host = host;
        chosen_job = &job;
      }
    }
  }

  if (chosen_host != nullptr) {
    std::swap(*chosen_job, chosen_host->scheduler.jobs.front());
    chosen_host->scheduler.run_once();
  } else if (chosen_task != tasks_.end()) {
    tasks_.extract(chosen_task).mapped().work();
  }
  return candidates > 0;
}

duration world::next_event(duration limit) const {
  auto next = limit;
  if (const auto later = tasks_.upper_bound(now_); later != tasks_.end())
    next = std::min(next, later->first);
  for (auto* host : machines_) {
    if (host->paused_until > now_)
      next = std::min(next, host->paused_until);
    for (const auto& stalled : host->stalls)
      next = std::min(next, stalled.until);
    if (const auto& timers = host->scheduler.clock().schedule(); !timers.empty())
      next = std::min(next, std::chrono::ceil<duration>(timers.begin()->first - steady_start));
  }
  return std::max(next, now_);
}

void world::move_to(duration time) {
  const auto step = time - std::exchange(now_, time);
  mailroom::detail::still_instant = steady_start + now_;
  mailroom::detail::still_time = wall_start + now_ + wall_offset_;
  for (auto* host : machines_) {
    if (!host->stalls.empty())
      std::erase_if(host->stalls, [this](const auto& stalled) { return stalled.until <= now_; });
    host->scheduler.advance_time(step);
  }
}

void world::write(std::string_view line) {
  if (outcome_.violation.empty())
    outcome_.trace += fmt::format("{:>6} ms  {}\n", now_.count(), line);
}

void world::violate(std::string text) {
  note("BROKEN: {}", text);
  if (outcome_.violation.empty())
    outcome_.violation = std::move(text);
}

} // namespace simulation
