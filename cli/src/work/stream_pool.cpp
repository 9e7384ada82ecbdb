#include "work/stream_pool.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/log.hpp>

namespace mailroom::cli {
namespace {

using namespace std::chrono_literals;

constexpr backoff restart_pace{.first = 100ms, .most = 5s};
constexpr auto tend_every = 100ms;
// After this long with no process to take it, a message goes back to the group.
constexpr auto longest_wait = 3s;

} // namespace

stream_pool::stream_pool(const assignment& terms, int processes, int in_flight)
    : terms_{terms}, in_flight_{in_flight}, slots_(static_cast<std::size_t>(processes)),
      keeper_{[this](const std::stop_token& closing) { keep(closing); }} {}

stream_pool::slot* stream_pool::least_busy() {
  slot* best = nullptr;
  for (auto& next : slots_) {
    if (next.held >= (best != nullptr ? best->held : in_flight_) || !next.process ||
        next.process->has_ended())
      continue;
    best = &next;
    if (best->held == 0)
      break;
  }
  return best;
}

answer stream_pool::ask(const message& received, int attempt, const give_up& stop) {
  const auto give_back_at = steady_now() + longest_wait;
  std::unique_lock lock{mutex_};
  do {
    if (auto* const place = least_busy()) {
      const auto process = place->process;
      ++place->held;
      lock.unlock();
      auto result = process->ask(received, attempt, stop);
      lock.lock();
      --place->held;
      has_room_.notify_one();
      if (process->has_ended()) {
        any_ended_ = true;
        needs_keeper_.notify_one();
      }
      if (result.is != answer::kind::untaken)
        return result;
    } else if (!cannot_start_.empty()) {
      throw system_failure{cannot_start_};
    }
    has_room_.wait_for(lock, duration{stop_check_ms});
  } while (!stop() && steady_now() < give_back_at);
  return {answer::kind::returned};
}

void stream_pool::keep(const std::stop_token& closing) {
  while (!closing.stop_requested()) {
    for (auto& place : slots_)
      tend(place);
    std::unique_lock lock{mutex_};
    needs_keeper_.wait_for(lock, closing, tend_every,
                           [this] { return std::exchange(any_ended_, false); });
  }
  see_all_out();
}

/// Only the keeper changes a slot's process, so it reads that without the lock.
void stream_pool::tend(slot& place) {
  const auto replace = [&](std::shared_ptr<stream_process> process, std::string failure) {
    const std::lock_guard lock{mutex_};
    place.process.swap(process);
    cannot_start_ = std::move(failure);
    has_room_.notify_all();
  };
  const auto back_off = [&] {
    place.starts_at = steady_now() + restart_pace.after(++place.failures);
  };

  if (place.process) {
    place.process->tend();
    if (!place.process->has_ended())
      return;
    if (place.process->has_answered())
      place.failures = 0;
    back_off();
    replace(nullptr, {});
  } else if (steady_now() >= place.starts_at) {
    try {
      replace(std::make_shared<stream_process>(terms_), {});
    } catch (const error& cause) {
      log::debug(cause.what());
      back_off();
      replace(nullptr, cause.what());
    }
  }
}

void stream_pool::see_all_out() {
  std::vector<std::shared_ptr<stream_process>> leaving;
  {
    const std::lock_guard lock{mutex_};
    for (auto& place : slots_)
      if (place.process)
        leaving.push_back(std::move(place.process));
  }
  for (const auto& process : leaving)
    process->dismiss();
  const auto until = steady_now() + kill_after;
  // Those for which no time is left are killed as they are destroyed.
  for (const auto& process : leaving)
    if (steady_now() < until + kill_after)
      process->see_out([until] { return steady_now() > until; });
}

void stream_pool::close() {
  keeper_ = {};
}

} // namespace mailroom::cli
