#include "connections/request_queue.hpp"

#include "fleet/send_tally.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <future>

namespace mailroom::detail {

// Settling and renewal wait behind one commit of sends at most, so it is kept short.
constexpr std::size_t bytes_a_commit = 4 << 20;

request_queue::request_queue(const settings& from, send_tally* tally)
    : timeout_{from.time("mailroom.messaging.timeout")},
      most_messages_{static_cast<std::size_t>(from.integer("mailroom.messaging.max-pending"))},
      most_bytes_{static_cast<std::size_t>(from.integer("mailroom.messaging.max-pending-size"))},
      tally_{tally} {}

void request_queue::push(request added) {
  added.deadline = steady_now() + timeout_;
  std::unique_lock lock{mutex_};
  enqueue(lock, std::move(added));
}

void request_queue::push_when_room(request added) {
  std::unique_lock lock{mutex_};
  if (!completed_.wait_until(lock, added.deadline, [this] { return has_room(); })) {
    lock.unlock();
    return conclude(added, timed_out());
  }
  enqueue(lock, std::move(added));
}

void request_queue::push_if_room(request added) {
  std::unique_lock lock{mutex_};
  if (has_room())
    return enqueue(lock, std::move(added));
  lock.unlock();
  conclude(added, std::make_exception_ptr(overloaded{
                      "the sends that wait for the broker are at "
                      "mailroom.messaging.max-pending or max-pending-size; try again later"}));
}

void request_queue::conclude(request& ended, const std::exception_ptr& failure,
                             std::vector<transports::refusal> refused) {
  if (const auto& [destination, messages] = ended.publication; tally_ != nullptr)
    tally_->count(destination, messages.size(), failure ? messages.size() : refused.size());
  ended.done(failure, std::move(refused));
}

void request_queue::enqueue(std::unique_lock<std::mutex>& lock, request added) {
  if (const auto failure = closed_) {
    lock.unlock();
    return conclude(added, failure);
  }
  ++requests_;
  messages_ += added.publication.messages.size();
  bytes_ += added.bytes;
  queued_.push_back(std::move(added));
  const bool asleep = !std::exchange(actor_awake_, true);
  lock.unlock();
  if (asleep)
    wake_();
}

void request_queue::call(std::function<void(transports::connection&)> work) {
  auto result = std::make_shared<std::promise<std::exception_ptr>>();
  auto ended = result->get_future();
  push({.call = std::move(work), .done = [result](const std::exception_ptr& failure, const auto&) {
          result->set_value(failure);
        }});
  if (const auto failure = ended.get())
    std::rethrow_exception(failure);
}

std::vector<request> request_queue::take() {
  const std::lock_guard lock{mutex_};
  std::vector<request> taken;
  for (std::size_t bytes = 0; !queued_.empty() && bytes < bytes_a_commit; queued_.pop_front()) {
    if (!taken.empty() && (taken.front().call || queued_.front().call))
      break;
    bytes += taken.emplace_back(std::move(queued_.front())).bytes;
  }
  actor_awake_ = !taken.empty();
  return taken;
}

void request_queue::put_back(std::vector<request> taken) {
  const std::lock_guard lock{mutex_};
  queued_.insert(queued_.begin(), std::move_iterator{taken.begin()},
                 std::move_iterator{taken.end()});
}

void request_queue::complete(request& taken, const std::exception_ptr& failure,
                             std::vector<transports::refusal> refused) {
  conclude(taken, failure, std::move(refused));
  {
    const std::lock_guard lock{mutex_};
    --requests_;
    messages_ -= taken.publication.messages.size();
    bytes_ -= taken.bytes;
  }
  completed_.notify_all();
}

instant request_queue::expire(const std::exception_ptr& failure) {
  for (;;) {
    std::unique_lock lock{mutex_};
    if (queued_.empty()) {
      actor_awake_ = false;
      return instant::max();
    }
    if (!closed_ && queued_.front().deadline > steady_now())
      return queued_.front().deadline;
    auto late = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    complete(late, failure);
  }
}

void request_queue::wait_until_empty() {
  std::unique_lock lock{mutex_};
  completed_.wait_for(lock, timeout_, [this] { return requests_ == 0; });
}

void request_queue::close(const std::string& why) {
  const auto failure = std::make_exception_ptr(needs_repair{why});
  {
    const std::lock_guard lock{mutex_};
    closed_ = failure;
  }
  expire(failure);
}

std::exception_ptr request_queue::timed_out() const {
  return std::make_exception_ptr(
      unavailable{fmt::format("the broker did not confirm within {}; check that it is up, or raise "
                              "mailroom.messaging.timeout",
                              format_duration(timeout_))});
}

} // namespace mailroom::detail
