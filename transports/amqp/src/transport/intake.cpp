#include "transport/intake.hpp"

#include "transport/groups.hpp"

#include <algorithm>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;
using namespace transports;

constexpr duration tend_after = 100ms;
constexpr std::size_t most_remembered = 20'000;

std::size_t fingerprint_of(const message& body) {
  return std::hash<std::string_view>{}(body.packed());
}

} // namespace

void bell::ring(const std::string& destination) {
  const std::lock_guard lock{mutex_};
  if (wake_)
    wake_(destination);
}

void bell::silence() {
  const std::lock_guard lock{mutex_};
  wake_ = nullptr;
}

std::unique_lock<std::timed_mutex> intake::enter(instant deadline) {
  std::unique_lock held{mutex_, deadline};
  if (!held)
    throw unavailable{"RabbitMQ did not answer another listener in time; check that it is up, or "
                      "raise mailroom.messaging.timeout"};
  broker_.set_deadline(deadline);
  return held;
}

void intake::connect(instant deadline) {
  const auto held = enter(deadline);
  broker_.connect();
}

void intake::declare(std::span<const group_spec> groups, instant deadline) {
  const auto held = enter(deadline);
  declare_now(groups);
}

void intake::declare_now(std::span<const group_spec> groups) {
  if (queues_.size() > most_remembered)
    queues_.clear();
  auto queues = declare_groups(broker_, names_, groups);
  for (std::size_t index = 0; index < groups.size(); ++index)
    if (const auto& next = groups[index]; !next.temporary)
      queues_[{next.destination, next.name, next.unnamed}] = std::move(queues[index]);
}

std::vector<exchange_reply> intake::exchange(std::span<const exchange_request* const> batch,
                                             const std::shared_ptr<bell>& caller,
                                             instant deadline) {
  const auto held = enter(deadline);
  for (auto& [subscription, each] : listeners_)
    notice_loss(each);
  std::vector<exchange_reply> replies(batch.size());
  for (std::size_t index = 0; index < batch.size(); ++index) {
    auto& of = listeners_[batch[index]->subscription];
    if (std::exchange(of.caller, caller) != caller && of.source)
      listen_for_end(of, batch[index]->subscription->group.destination);
    report(of, *batch[index], replies[index]);
  }

  const bool may_reconnect = steady_now() >= reconnect_at_;
  for (const auto* request : batch)
    if (auto& of = listeners_[request->subscription];
        request->fetch.messages > 0 && (of.source || may_reconnect))
      prepare(of, *request);

  for (std::size_t index = 0; index < batch.size(); ++index) {
    const auto& request = *batch[index];
    auto& of = listeners_[request.subscription];
    auto& reply = replies[index];
    if (request.fetch.messages > 0 && of.source)
      reply.messages = of.source->hand_out();
    of.is_waiting = request.fetch.messages > 0 && reply.messages.empty();
    if (of.is_waiting && of.source)
      of.source->line().on_arrival([caller, subscription = request.subscription.get()] {
        caller->ring(subscription->group.destination);
      });
    else if (request.notice == notice::leave)
      listeners_.erase(request.subscription);
    if (const auto now = steady_now(); now >= tend_asked_until_) {
      tend_asked_until_ = now + tend_after;
      reply.next_due = tend_after;
    }
  }
  return replies;
}

void intake::listen_for_end(listener& of, const std::string& destination) {
  of.source->line().on_end([caller = of.caller, destination] {
    caller->ring("");
    caller->ring(destination);
  });
}

void intake::notice_loss(listener& of) {
  if (!of.source || of.source->line().is_usable())
    return;
  if (of.lost.size() + of.finished_late.size() > most_remembered) {
    of.lost.clear();
    of.finished_late.clear();
  }
  of.source->for_each_held([&](const leased_message& next) {
    of.lost.emplace(next.receipt, fingerprint_of(next.body));
    // A try that fails would keep listeners from hearing what they have lost.
    reconnect_at_ = steady_now() + tend_after / 2;
    tend_asked_until_ = {};
  });
  of.source.reset();
}

void intake::report(listener& of, const exchange_request& request, exchange_reply& reply) {
  for (const auto& next : request.settle) {
    if (of.source && of.source->settle(next))
      continue;
    if (next.outcome == outcome::trial)
      reply.lost.push_back(next.receipt);
    // Or a handler that outlasts the broker's consumer timeout would run for ever, again and again.
    else if (const auto lost = of.lost.extract(next.receipt); lost && next.outcome == outcome::done)
      of.finished_late.insert(lost.mapped());
  }
  const auto now = steady_now();
  for (const auto& next : request.renew)
    if (!of.source || !of.source->renew(next, now))
      reply.lost.push_back(next);
  if (!of.source)
    return;
  if (request.notice != notice::none)
    of.source->pause();
  of.source->commit();
  // A lease lasts as long as its channel, and only an answer shows that the channel does.
  if (!request.renew.empty())
    of.source->line().catch_up();
}

void intake::prepare(listener& of, const exchange_request& request) {
  const auto& group = request.subscription->group;
  const auto is_finished = [&](const message& body) {
    return !of.finished_late.empty() && !of.finished_late.extract(fingerprint_of(body)).empty();
  };
  if (of.source)
    return of.source->prepare(request.fetch, is_finished);

  const auto start = [&](std::string queue) {
    of.source = std::make_unique<feed>(broker_, names_, group, std::move(queue), ++feeds_made_);
    listen_for_end(of, group.destination);
    of.source->prepare(request.fetch, is_finished);
  };
  auto declared = queues_.extract({group.destination, group.name, group.unnamed});
  if (!declared || !unless_refused(AMQP_NOT_FOUND, [&] { start(std::move(declared.mapped())); }))
    start(declare_groups(broker_, names_, {&group, 1}).front());
}

upkeep intake::maintain(instant deadline) {
  const auto held = enter(deadline);
  upkeep done;
  for (auto& [subscription, each] : listeners_) {
    notice_loss(each);
    if (each.source && each.source->tend(each.is_waiting))
      done.next_due = tend_after;
    if (each.is_waiting && (!each.source || !each.source->is_consuming()))
      done.with_work.push_back(subscription->group.destination);
  }
  if (steady_now() < reconnect_at_)
    done.next_due = tend_after;
  tend_asked_until_ = done.next_due ? steady_now() + tend_after : instant{};
  // A listener that ended during an outage gave no notice.
  std::erase_if(listeners_, [](const auto& next) { return next.first.use_count() == 1; });
  return done;
}

} // namespace mailroom::amqp
