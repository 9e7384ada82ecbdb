#include "messaging/request_desk.hpp"

#include "alarm.hpp"
#include "messaging/dispatcher.hpp"
#include "runtime.hpp"
#include "spawn.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/dead_letters.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <charconv>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto timer_path = "request-timer";

/// Not a usage error: a handler of another app may race with the stop, and has done no wrong.
unavailable refusal_once(const std::string& closed) {
  return unavailable{fmt::format("cannot make a request: {}; make another app", closed)};
}

class timer_state {
public:
  timer_state(caf::event_based_actor* self, const child_ref&, request_desk* desk)
      : self_{self}, desk_{*desk} {}

  caf::behavior behavior() {
    expire();
    return {
        [this](nudge) { expire(); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            expire();
        },
    };
  }

private:
  void expire() {
    if (const auto next = desk_.expire())
      alarm_.ring_by(self_, *next);
  }

  caf::event_based_actor* self_;
  request_desk& desk_;
  alarm alarm_;
};

} // namespace

void request_desk::start(std::string_view destination, std::string_view payload,
                         const request_options& options, reply_callback then, patience waits) {
  if (open_transaction::of(owner_) != nullptr)
    throw usage_error{"request cannot be called inside a transaction, since the request would "
                      "leave only with the commit; call it before the transaction begins, or send"};
  const auto timeout = options.timeout ? *options.timeout
                                       : owner_.settings.time("mailroom.messaging.request-timeout");
  if (timeout <= 0ms || !is_sound(timeout))
    throw usage_error{"a request's timeout must be above zero and within a century"};
  send_call call{owner_, destination};
  call.pass_spool_by();
  open_channel();

  const auto number =
      enrol({std::move(then), std::string{destination}, timeout, steady_now() + timeout});
  send_options sent{options.key, options.headers, options.id, {}, options.priority, timeout};
  sent.headers.insert_or_assign(std::string{reply_to_header},
                                channel_->terms().group().destination);
  sent.headers.insert_or_assign(std::string{correlation_header}, std::to_string(number));
  try {
    call.add(payload, sent);
    if (!declared_)
      declare_channel(number);
    call.finish_then(
        [this, number](std::string_view, const std::exception_ptr& failure) {
          if (failure)
            fail(number, failure);
        },
        waits);
  } catch (...) {
    // The caller hears once: by this throw, unless the callback has had its turn.
    if (take(number))
      throw;
  }
}

void request_desk::open_channel() {
  const std::lock_guard opening{opening_};
  if (const std::lock_guard lock{mutex_}; closed_)
    throw refusal_once(*closed_);
  if (channel_)
    return;
  const auto name = fmt::format("{}{}", reply_channel_prefix, id_source{}.next());
  auto work = std::make_shared<dispatcher>(
      listener_terms{name, {.watch = true}, 1, owner_.settings, owner_.capabilities});
  owner_.tree().add("", actor_child<timer_state>(timer_path, 1s, this));
  wake_timer_ = nudger(owner_.tree().find(timer_path));
  owner_.add_own_listener(work, [this](handling& call) { accept(call.message()); });
  channel_ = std::move(work);
}

/// In the queue of sends and ahead of the request, so that no reply finds the channel missing.
void request_desk::declare_channel(std::uint64_t number) {
  owner_.sends.push({.call =
                         [this](transports::connection& broker) {
                           if (!declared_)
                             broker.declare({&channel_->terms().group(), 1});
                           declared_ = true;
                         },
                     .done =
                         [this, number](const std::exception_ptr& failure, const auto&) {
                           if (failure)
                             fail(number, failure);
                         }});
}

std::uint64_t request_desk::enrol(waiter added) {
  std::unique_lock lock{mutex_};
  if (closed_)
    throw refusal_once(*closed_);
  const auto number = ++last_number_;
  const bool is_soonest = added.deadline < timer_rings_at_;
  timer_rings_at_ = std::min(timer_rings_at_, added.deadline);
  deadlines_.emplace_hint(deadlines_.end(), added.deadline, number);
  waiters_.emplace_hint(waiters_.end(), number, std::move(added));
  lock.unlock();
  if (is_soonest)
    wake_timer_();
  return number;
}

std::optional<request_desk::waiter> request_desk::take(std::uint64_t number) {
  const std::lock_guard lock{mutex_};
  auto found = waiters_.extract(number);
  if (!found)
    return std::nullopt;
  deadlines_.erase({found.mapped().deadline, number});
  return std::move(found.mapped());
}

void request_desk::fail(std::uint64_t number, const std::exception_ptr& failure) {
  if (const auto found = take(number))
    found->then(nullptr, failure);
}

void request_desk::accept(const message& reply) {
  const auto correlation = reply.header(correlation_header).value_or("");
  std::uint64_t number = 0;
  std::from_chars(correlation.begin(), correlation.end(), number);
  const auto found = take(number);
  if (!found)
    return;
  const auto why = reply.header(error_header);
  if (!why)
    return found->then(&reply, nullptr);
  found->then(nullptr, std::make_exception_ptr(request_failed{fmt::format(
                           "the request to '{}' failed in the group '{}': {}", found->destination,
                           reply.header(group_header).value_or(""), *why)}));
}

std::optional<instant> request_desk::expire() {
  for (;;) {
    std::unique_lock lock{mutex_};
    timer_rings_at_ = deadlines_.empty() ? instant::max() : deadlines_.begin()->first;
    if (timer_rings_at_ > steady_now())
      return deadlines_.empty() ? std::nullopt : std::optional{timer_rings_at_};
    const auto number = deadlines_.begin()->second;
    lock.unlock();
    if (const auto late = take(number))
      late->then(nullptr, std::make_exception_ptr(request_timed_out{fmt::format(
                              "no reply came from '{}' within {}; check that a listener there "
                              "returns one, or raise the timeout",
                              late->destination, format_duration(late->timeout))}));
  }
}

void request_desk::abandon(const std::string& why) {
  std::unique_lock lock{mutex_};
  closed_ = why;
  deadlines_.clear();
  const auto left = std::exchange(waiters_, {});
  lock.unlock();
  for (const auto& [number, next] : left)
    next.then(nullptr, std::make_exception_ptr(unavailable{fmt::format(
                           "no reply came from '{}' before {}", next.destination, why)}));
}

void request_desk::close(const std::string& why) {
  abandon(why);
  const std::lock_guard opening{opening_};
  if (!channel_)
    return;
  channel_->stop(1s);
  if (!owner_.failed())
    channel_->wait_until_stopped();
  owner_.tree().remove("", timer_path).wait();
}

} // namespace mailroom::detail
