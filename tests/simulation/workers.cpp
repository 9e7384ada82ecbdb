#include "workers.hpp"

#include "messaging/replies.hpp"
#include "messaging/verdict.hpp"

#include <mailroom/delivery.hpp>

#include <algorithm>

namespace simulation {
namespace {

using mailroom::detail::setback;

// After this many runs a message goes through, unless it is a killer. So every schedule can end.
constexpr int most_troubled_runs = 7;

} // namespace

workers::workers(setup with)
    : with_{std::move(with)}, has_rate_{with_.sim.chance(10)},
      workers_(with_.work.terms().concurrency) {
  for (int index = 0; index < std::ssize(workers_); ++index)
    later(0ms, [this, index] { wake(index); });
}

void workers::wake(int index) {
  if (!with_.listener.process->alive)
    return;
  const auto turn = [this, index] {
    if (!workers_[index].occupied)
      take_turn(index);
  };
  // A thread may get ahead of the one that woke it, in the middle of an actor's turn.
  if (!workers_[index].occupied && with_.sim.chance(30))
    turn();
  else
    later(0ms, turn);
}

void workers::take_turn(int index) {
  auto& self = workers_[index];
  const bool more = !with_.sim.chance(10);
  self.occupied = true;
  do
    with_.work.next(index, self.batch, more, mailroom::steady_now());
  while (!self.batch.empty() && is_held_back(index));
  self.occupied = !self.batch.empty();
  if (self.occupied)
    begin_call(index);
  else if (!more)
    wake(index);
}

bool workers::is_held_back(int index) {
  if (!has_rate_ || !with_.sim.chance(20))
    return false;
  const auto wait = with_.sim.between(1ms, 150ms);
  with_.sim.note("{} is held back by its rate for {} ms", with_.listener.name, wait.count());
  with_.work.hold_back(workers_[index].batch, wait);
  later(wait, [this] { with_.work.go_on(); });
  return true;
}

void workers::begin_call(int index) {
  auto& self = workers_[index];
  auto& sim = with_.sim;
  duration takes{};
  bool heeds_token = false;
  for (auto* held : self.batch) {
    const auto& message = with_.planned.messages[std::stoi(std::string{held->body().id()})];
    const auto part = self.runs.emplace_back(std::make_shared<run>(run{held, sim.now()}));
    part->alone = self.batch.size() == 1;
    const auto span = act_on(*part);
    heeds_token = heeds_token || message.heeds_token;
    part->deferred = message.defers && sim.chance(70);
    sim.note("{} begins {} in a call of {}, for {} ms{}", with_.listener.name,
             with_.judge.name_of(*held), self.batch.size(), span.count(),
             part->deferred ? ", deferred" : "");
    if (message.nature == nature::kills) {
      later(span, with_.kill_process);
      takes = 1h;
    } else if (part->deferred) {
      with_.work.defer(*held);
      if (sim.chance(30))
        part->token = with_.work.stop_token({&held, 1});
      later(span, [this, part] { end_deferral(*part); });
    } else {
      takes = std::max(takes, span);
    }
  }
  with_.judge.call_began(self.batch);

  const auto end = [this, index, call = ++self.calls] { end_call(index, call); };
  later(takes, end);
  if (!heeds_token || takes == 1h)
    return;
  const auto token = with_.work.stop_token(self.batch);
  for (const auto& part : self.runs)
    if (!part->token.stop_possible())
      part->token = token;
  self.on_stop.emplace(token, [this, end] { later(with_.sim.between(0ms, 20ms), end); });
}

/// Decides what the handler will do, and returns how long that takes.
duration workers::act_on(run& part) {
  auto& sim = with_.sim;
  const auto& held = *part.held;
  const auto intend = [&](const auto& thrown) {
    part.intent =
        classify(std::make_exception_ptr(thrown), with_.work.terms(), held.leased.history.attempt);
  };
  const auto usual = sim.one_of({0ms, 0ms, 1ms, 5ms, 30ms});
  if (with_.judge.runs_of(held) >= most_troubled_runs)
    return usual;
  const auto is = with_.planned.messages[std::stoi(std::string{held.body().id()})].nature;
  if (is == nature::throws || ((is == nature::flaky || is == nature::slow) && sim.chance(35)))
    intend(std::runtime_error{"it broke"});
  else if (is == nature::rejects)
    intend(mailroom::reject{"it is wrong"});
  else if (is == nature::postpones && sim.chance(60))
    intend(mailroom::retry_after{sim.between(0ms, 200ms)});
  const bool is_slow = is == nature::slow || (is == nature::flaky && sim.chance(30));
  return is_slow ? sim.between(50ms, with_.planned.lease * 2) : usual;
}

void workers::end_call(int index, int call) {
  auto& self = workers_[index];
  if (call != self.calls || self.runs.empty())
    return;
  self.on_stop.reset();
  const auto parts = std::exchange(self.runs, {});
  std::optional<setback> thrown;
  for (const auto& part : parts) {
    if (part->deferred || part->declared_done || part->failure)
      continue;
    if (!part->intent) {
      answer(*part->held);
    } else if (part->alone || with_.sim.chance(50)) {
      thrown = part->intent;
    } else {
      part->failure = part->intent;
      with_.work.fail(*part->held, *part->intent);
    }
  }
  if (thrown)
    with_.work.fail_call(self.batch, *thrown);

  for (const auto& part : parts) {
    part->in_call = false;
    if (thrown && !part->failure) {
      // Only a token's message cannot be run again to find who is to blame.
      if (part->alone || part->deferred || thrown->is == setback::kind::postponed)
        part->failure = thrown;
      else
        part->inconclusive = true;
    }
    if (!part->deferred)
      conclude(*part);
  }
  take_turn(index);
}

void workers::end_deferral(run& part) {
  part.deferred = false;
  part.alone = part.alone || !part.in_call;
  part.declared_done = !part.intent;
  if (!part.failure)
    part.failure = part.intent;
  if (part.declared_done)
    answer(*part.held);
  if (!part.in_call)
    conclude(part);
  with_.work.end_deferral(*part.held, part.intent);
}

void workers::answer(job& held) {
  if (is_request(held.body(), with_.work.terms()))
    with_.work.set_reply(held, mailroom::detail::reply_to(held.body(), "here"));
}

void workers::conclude(const run& part) {
  const auto& timeout = with_.work.terms().timeout;
  const bool gave_up = part.token.stop_requested() && !part.declared_done;
  const bool is_late = timeout && with_.sim.now() - part.began_at >= *timeout;
  ending how{.succeeded = !part.failure && !part.inconclusive && !gave_up};
  if (part.failure && part.failure->is == setback::kind::postponed)
    how.postponed = part.failure->wait;
  else
    how.blamed = part.failure || (gave_up && is_late && part.alone);
  how.rejected = part.failure && part.failure->is == setback::kind::rejected;
  with_.sim.note("{} ends {}: {}{}", with_.listener.name, with_.judge.name_of(*part.held),
                 how.postponed       ? "postponed"
                 : part.failure      ? std::string_view{part.failure->text}
                 : part.inconclusive ? "its batch threw"
                                     : "returned",
                 gave_up ? ", after its token fired" : "");
  with_.judge.run_ended(*part.held, how);
}

} // namespace simulation
