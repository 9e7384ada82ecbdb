#include "messaging/backlog_gate.hpp"

#include "connections/link.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

// How long the sends of other processes may go unnoticed.
constexpr duration fresh_for = 100ms;
constexpr backoff while_full{.first = 1ms, .most = 50ms};
// A long backlog may be slow to count, and the broker has to serve the listeners too.
constexpr int rest_to_look_ratio = 4;
// For a look that began with the send to report why it failed.
constexpr duration grace = 100ms;

} // namespace

struct backlog_gate::reading {
  void take(transports::connection& broker, const std::string& destination) {
    const auto began = steady_now();
    const auto found = broker.inspect(destination);
    took = steady_now() - began;
    if (found.empty())
      return;
    if (found.front().groups.empty())
      backlog = found.front().kept;
    for (const auto& next : found.front().groups) {
      if (!next.ready || !next.in_flight || !next.waiting)
        return backlog.reset();
      if (const auto all = *next.ready + *next.in_flight + *next.waiting; all >= *backlog) {
        backlog = all;
        group = next.name;
      }
    }
  }

  std::optional<std::int64_t> backlog = 0; // Empty if the broker cannot tell.
  std::string group;
  instant::duration took{};
};

/// First come, first served, so that a busy sender starves no other. Lives under the lock.
class backlog_gate::place_in_line {
public:
  place_in_line(backlog_gate& gate, std::size_t wanted)
      : gate_{gate}, wanted_{static_cast<std::int64_t>(wanted)},
        place_{gate.line_.emplace(gate.line_.end())} {
    gate_.wanted_in_line_ += wanted_;
  }
  place_in_line(const place_in_line&) = delete;
  place_in_line& operator=(const place_in_line&) = delete;

  ~place_in_line() {
    gate_.wanted_in_line_ -= wanted_;
    gate_.line_.erase(place_);
    if (!gate_.line_.empty())
      gate_.line_.front().notify_one();
  }

  bool is_first() const { return place_ == gate_.line_.begin(); }
  void wait(std::unique_lock<std::mutex>& lock, instant until) { place_->wait_until(lock, until); }

private:
  backlog_gate& gate_;
  std::int64_t wanted_;
  std::list<std::condition_variable>::iterator place_;
};

backlog_gate::backlog_gate(request_queue& admin, std::string destination, std::string setting,
                           std::int64_t limit)
    : admin_{admin}, destination_{std::move(destination)}, setting_{std::move(setting)},
      limit_{limit} {}

std::size_t backlog_gate::enter(std::size_t wanted, instant deadline) {
  std::unique_lock lock{mutex_};
  const auto arrived = steady_now();
  if (const auto spare = room(arrived) - wanted_in_line_; spare > 0)
    return admit(wanted, spare);

  place_in_line place{*this, wanted};
  for (auto now = arrived;; now = steady_now()) {
    if (place.is_first() && room(now) > 0)
      return admit(wanted, room(now));
    if (failure_ && failed_at_ >= arrived && (now >= deadline || !is_passing(failure_)))
      std::rethrow_exception(failure_);
    const auto until = place.is_first() && looking_ ? deadline + grace : deadline;
    if (now >= until)
      give_up();
    if (!place.is_first() || looking_)
      place.wait(lock, until);
    else if (now < next_look_at_)
      place.wait(lock, std::min(next_look_at_, until));
    else
      look(lock);
  }
}

void backlog_gate::try_enter(std::function<void(const std::exception_ptr&)> then) {
  std::unique_lock lock{mutex_};
  const auto now = steady_now();
  askers_.push_back(std::move(then));
  if (askers_.size() > 1)
    return;
  if (room(now) > wanted_in_line_ || now < next_look_at_)
    answer_askers(lock);
  else if (!looking_)
    look(lock);
}

/// Each stays in the list until it has been answered, so that no newcomer overtakes it.
void backlog_gate::answer_askers(std::unique_lock<std::mutex>& lock) {
  if (std::exchange(answering_, true))
    return;
  for (; !askers_.empty(); askers_.pop_front()) {
    std::exception_ptr refusal;
    if (room(steady_now()) > wanted_in_line_)
      admit(1, 1);
    else
      refusal = failure_ ? failure_ : std::make_exception_ptr(no_room("there is no room"));
    const auto& then = askers_.front();
    lock.unlock();
    then(refusal);
    lock.lock();
  }
  answering_ = false;
}

void backlog_gate::leave(std::size_t count) {
  const std::lock_guard lock{mutex_};
  left_ += static_cast<std::int64_t>(count);
}

std::int64_t backlog_gate::room(instant now) const {
  return now < stale_at_ ? may_enter_ - entered_ : 0;
}

std::size_t backlog_gate::admit(std::size_t wanted, std::int64_t available) {
  const auto count = std::min(wanted, static_cast<std::size_t>(available));
  entered_ += static_cast<std::int64_t>(count);
  return count;
}

/// It does not wait for the answer, so each sender keeps to its own deadline.
void backlog_gate::look(std::unique_lock<std::mutex>& lock) {
  const auto seen = std::make_shared<reading>();
  request asked{
      .call = [this, seen](transports::connection& broker) { seen->take(broker, destination_); },
      .done = [self = shared_from_this(), seen,
               left = left_](const std::exception_ptr& failure,
                             const auto&) { self->record(*seen, left, failure); }};
  looking_ = true;
  lock.unlock();
  admin_.push(std::move(asked));
  lock.lock();
}

void backlog_gate::record(const reading& seen, std::int64_t left_before,
                          std::exception_ptr failure) {
  if (!failure && !seen.backlog)
    failure = std::make_exception_ptr(usage_error{
        fmt::format("cannot send to '{}': this back end cannot tell its backlog, so it cannot "
                    "honour {}; drop the setting or use another back end",
                    destination_, setting_)});
  std::unique_lock lock{mutex_};
  const auto now = steady_now();
  looking_ = false;
  failure_ = std::move(failure);
  if (failure_) {
    failed_at_ = now;
  } else {
    backlog_ = *seen.backlog;
    slowest_group_ = seen.group;
    // A send that had not left when the look began may be missing from it, so it takes room too.
    may_enter_ = left_before + limit_ - backlog_;
    looks_in_vain_ = may_enter_ > entered_ ? 0 : looks_in_vain_ + 1;
    const auto rest =
        std::min<instant::duration>(seen.took * rest_to_look_ratio, admin_.timeout() / 4);
    const auto pause = looks_in_vain_ > 0 ? while_full.after(looks_in_vain_) : 0ms;
    next_look_at_ = now + std::max<instant::duration>(rest, pause);
    stale_at_ = std::max(now + fresh_for, next_look_at_);
  }
  if (!line_.empty())
    line_.front().notify_one();
  answer_askers(lock);
}

void backlog_gate::give_up() const {
  if (looking_ && steady_now() >= stale_at_)
    std::rethrow_exception(admin_.timed_out());
  throw no_room(fmt::format("waited {} for room", format_duration(admin_.timeout())));
}

overloaded backlog_gate::no_room(std::string_view lead) const {
  const bool has_group = !slowest_group_.empty();
  return overloaded{fmt::format(
      "cannot send to '{}': {} under {} ({}), and {}; {}, or raise the limit", destination_, lead,
      setting_, limit_,
      has_group ? fmt::format("the group '{}' has {} unfinished", slowest_group_, backlog_)
                : fmt::format("it keeps {} with no group to read them", backlog_),
      has_group ? "give that group more workers, forget it" : "start a listener")};
}

} // namespace mailroom::detail
