#include "group/member.hpp"

#include "group/session.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;

// A listener that is paused for longer leaves its partitions to the others.
constexpr duration longest_rest = 2s;
// Each try may cost the whole group a rebalance, so one that is refused comes ever more seldom.
constexpr duration first_wait = 500ms;
constexpr duration longest_wait = 30s;

} // namespace

member::member(const options& from, transports::subscription wanted, offsets starts,
               transports::waker wake)
    : options_{from}, wanted_{std::move(wanted)}, starts_{std::move(starts)},
      desk_{from, wanted_.group.destination, std::move(wake)},
      running_{std::async(std::launch::async, [this] { run(); })} {}

member::~member() {
  leave();
  running_.wait();
}

void member::stir() {
  {
    const std::lock_guard lock{mutex_};
    is_stirred_ = true;
  }
  stirred_.notify_one();
}

void member::sleep_until(instant time) {
  std::unique_lock lock{mutex_};
  stirred_.wait_until(lock, time, [this] { return is_stirred_ || is_leaving_; });
  is_stirred_ = false;
}

void member::leave() {
  is_leaving_ = true;
  stir();
}

bool member::has_left_by(instant deadline) const {
  return running_.wait_until(deadline) == std::future_status::ready;
}

bool member::is_refused() {
  const std::lock_guard lock{mutex_};
  return failure_ && !may_pass_;
}

bool member::check(bool others_work) {
  std::unique_lock lock{mutex_};
  if (failure_ && may_pass_)
    std::rethrow_exception(std::exchange(failure_, nullptr));
  if (failure_ && !others_work)
    std::rethrow_exception(failure_);
  const auto untold = failure_ && !std::exchange(is_told_, true) ? failure_ : nullptr;
  lock.unlock();
  try {
    if (untold)
      std::rethrow_exception(untold);
  } catch (const std::exception& cause) {
    log::error(
        fmt::format("{}/{}: {}", wanted_.group.destination, wanted_.group.name, cause.what()));
  }
  return saw_outage_.exchange(false);
}

void member::set_failure(std::exception_ptr failure, bool may_pass) {
  const std::lock_guard lock{mutex_};
  failure_ = std::move(failure);
  may_pass_ = may_pass;
  is_told_ = false;
}

void member::run() {
  for (auto wait = first_wait; !is_leaving_;) {
    try {
      stay();
      set_failure(nullptr);
      while (!is_leaving_ && desk_.has_rested_since(steady_now()))
        sleep_until(steady_now() + 1h);
    } catch (const std::exception& cause) {
      const bool may_pass = typeid(cause) == typeid(unavailable);
      wait = is_refused() && !may_pass ? std::min(wait * 2, longest_wait) : first_wait;
      set_failure(std::current_exception(), may_pass);
      for (const auto until = steady_now() + wait; !is_leaving_ && steady_now() < until;)
        sleep_until(until);
    }
  }
}

void member::stay() {
  session current{options_, wanted_, starts_, desk_, [this] { stir(); }};
  while (!is_leaving_ &&
         (wanted_.group.temporary || !desk_.has_rested_since(steady_now() - longest_rest))) {
    const auto next = current.step();
    if (current.take_outage())
      saw_outage_ = true;
    if (current.has_read())
      set_failure(nullptr);
    sleep_until(next);
  }
  current.finish();
}

} // namespace mailroom::kafka
