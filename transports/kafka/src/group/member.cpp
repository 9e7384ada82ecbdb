#include "group/member.hpp"

#include "group/session.hpp"

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;

// A listener that is paused for longer leaves its partitions to the others.
constexpr duration longest_rest = 2s;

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

bool member::check() {
  const std::lock_guard lock{mutex_};
  if (failure_)
    std::rethrow_exception(failure_);
  return saw_outage_.exchange(false);
}

void member::set_failure(std::exception_ptr failure) {
  const std::lock_guard lock{mutex_};
  failure_ = std::move(failure);
}

void member::run() {
  while (!is_leaving_) {
    try {
      stay();
      while (!is_leaving_ && desk_.has_rested_since(steady_now()))
        sleep_until(steady_now() + 1h);
    } catch (const std::exception&) {
      set_failure(std::current_exception());
      for (const auto until = steady_now() + 500ms; !is_leaving_ && steady_now() < until;)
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
