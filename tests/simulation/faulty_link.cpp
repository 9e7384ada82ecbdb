#include "faulty_link.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/error.hpp>

namespace simulation {
namespace {

using namespace transports;

/// The broker ignores a void receipt without a word, except in a trial. This one changes only the
/// count of deaths, to what the settlement is about to make it.
bool receipt_holds(connection& link, const exchange_request& within, settlement said) {
  said.outcome = outcome::trial;
  const exchange_request probe{within.subscription, {said}};
  const auto* const batch = &probe;
  return link.exchange({&batch, 1}).front().lost.empty();
}

exchange_reply exchange_in_view(broker& server, connection& link, const exchange_request& request,
                                bool is_answered) {
  auto* const listener = server.listeners.at(request.subscription.get());
  for (const auto& said : request.settle)
    server.judge.settled(said, receipt_holds(link, request, said));
  const auto* const batch = &request;
  auto reply = std::move(link.exchange({&batch, 1}).front());
  if (!request.renew.empty())
    server.sim.note("{} renews {} leases, and has lost {}", listener->name, request.renew.size(),
                    reply.lost.size());
  for (const auto& leased : reply.messages)
    server.judge.fetched(is_answered ? listener : nullptr, listener->group, leased);
  return reply;
}

class faulty_link final : public connection {
public:
  faulty_link(broker& server, process_status& process, waker wake, std::function<void()> on_timeout)
      : server_{server}, sim_{server.sim}, process_{process}, on_timeout_{std::move(on_timeout)},
        inner_{server.memory->connect({}, losing_some(std::move(wake)))} {
    if (draw_fault() != fault::none)
      fail("connect");
  }

  void set_deadline(mailroom::instant) override {}

  void declare(std::span<const group_spec> groups) override {
    const auto drawn = draw_fault();
    if (drawn == fault::before)
      fail("declare");
    for (const auto& group : groups) {
      if (group.destination == forbidden_destination)
        throw mailroom::needs_repair{"access is denied"};
      inner_->declare({&group, 1});
    }
    if (drawn != fault::none)
      fail("declare, which took effect");
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    const auto drawn = draw_fault();
    std::vector<exchange_reply> replies;
    for (const auto* request : batch) {
      if (request->subscription->group.destination == forbidden_destination)
        throw mailroom::needs_repair{"access is denied"};
      if (drawn == fault::late)
        sim_.after(sim_.between(1ms, 600ms), [&server = server_, late = *request] {
          server.sim.note("an exchange that was given up on reaches the broker");
          exchange_in_view(server, *server.direct, late, false);
        });
      else if (drawn != fault::before)
        replies.push_back(exchange_in_view(server_, *inner_, *request, drawn == fault::none));
    }
    if (drawn != fault::none)
      fail(drawn == fault::after ? "exchange, which took effect" : "exchange");
    return replies;
  }

  upkeep maintain() override {
    if (draw_fault() != fault::none)
      fail("maintain");
    return inner_->maintain();
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    const auto drawn = draw_fault();
    if (drawn == fault::before)
      fail("publish");
    const bool is_full = sim_.now() < process_.letters_fail_until;
    if (is_full && sim_.chance(50))
      throw mailroom::needs_repair{"the disk is full"};
    std::vector<refusal> refused;
    for (std::size_t outer = 0; outer < batch.size(); ++outer) {
      for (std::size_t inner = 0; inner < batch[outer]->messages.size(); ++inner) {
        if (is_full && sim_.chance(60))
          refused.push_back({outer, inner, "the queue is full"});
        else
          server_.judge.published(batch[outer]->messages[inner]);
      }
    }
    if (drawn != fault::none)
      fail("publish, which took effect");
    return refused;
  }

  bool forget(std::string_view name, std::string_view group) override {
    return inner_->forget(name, group);
  }
  page browse(std::string_view name, std::int64_t from) override {
    return inner_->browse(name, from);
  }
  void remove(std::string_view name, std::span<const std::int64_t> positions) override {
    inner_->remove(name, positions);
  }
  std::vector<mailroom::destination_status> inspect(std::string_view only) override {
    return inner_->inspect(only);
  }

private:
  /// When a call fails, as against when it takes effect.
  enum class fault { none, before, after, late };

  fault draw_fault() {
    if (!process_.alive)
      return fault::before;
    if (sim_.now() >= process_.link_bad_until || !sim_.chance(process_.link_failures))
      return fault::none;
    return sim_.one_of({fault::before, fault::before, fault::after, fault::after, fault::late});
  }

  waker losing_some(waker wake) {
    return [this, wake = std::move(wake)](const std::string& stirred) {
      if (wake && draw_fault() == fault::none)
        wake(stirred);
    };
  }

  [[noreturn]] void fail(std::string_view call) {
    if (process_.alive) {
      sim_.note("{} fails to {}", process_.name, call);
      if (sim_.chance(25))
        on_timeout_();
    }
    throw mailroom::unavailable{"the link is cut"};
  }

  broker& server_;
  world& sim_;
  process_status& process_;
  std::function<void()> on_timeout_;
  std::unique_ptr<connection> inner_;
};

} // namespace

broker::broker(world& sim, const plan& planned, referee& judge)
    : sim{sim}, judge{judge}, memory{transports::open(*planned.settings)},
      direct{memory->connect({}, {})} {}

std::unique_ptr<connection> broker::connect(process_status& process, waker wake,
                                            std::function<void()> on_timeout) {
  return std::make_unique<faulty_link>(*this, process, std::move(wake), std::move(on_timeout));
}

} // namespace simulation
