#include "service.hpp"

#include <mailroom/dead_letters.hpp>

#include <algorithm>
#include <array>
#include <list>

namespace simulation {
namespace {

// Short, since each 50 ms with a message in hand is a turn for its listener.
constexpr duration storm{1000};
constexpr duration time_to_heal{120'000};

/// Settings take longer to load than a schedule takes to run.
const mailroom::settings& settings_for(const plan& planned) {
  static std::map<std::pair<duration, std::size_t>, mailroom::settings> loaded;
  const std::pair key{planned.lease, planned.most_in_flight};
  if (!loaded.contains(key))
    loaded.emplace(
        key, mailroom::settings{
                 {"mailroom.messaging.url", "memory:"},
                 {"mailroom.messaging.lease", std::to_string(planned.lease.count())},
                 {"mailroom.messaging.timeout", std::to_string(planned.broker_timeout.count())},
                 {"mailroom.messaging.max-in-flight", std::to_string(planned.most_in_flight)}});
  return loaded.at(key);
}

mailroom::listen_options draw_group(world& sim, int index) {
  mailroom::listen_options group{
      .group = fmt::format("g{}", index),
      .ordered = sim.chance(35),
      .retry = {.max_attempts = sim.one_of({1, 2, 3, 3, int{mailroom::unlimited}}),
                .backoff = sim.one_of({0ms, 10ms, 100ms}),
                .multiplier = sim.between(1, 3),
                .max_backoff = 250ms}};
  if (sim.chance(30))
    group.timeout = sim.one_of({100ms, 300ms});
  sim.note("{}: ordered {}, {} attempts, backoff {} ms, timeout {} ms", group.group, group.ordered,
           *group.retry.max_attempts, group.retry.backoff->count(),
           group.timeout.value_or(0ms).count());
  return group;
}

/// Each trouble is left out of many schedules, since it would hide those that need its absence.
std::vector<planned_message> draw_messages(world& sim) {
  std::vector<nature> natures(sim.between(1, 8), nature::quick);
  for (const auto other :
       {nature::slow, nature::flaky, nature::throws, nature::rejects, nature::postpones})
    if (sim.chance(50))
      natures.push_back(other);
  const auto share = [&] { return sim.one_of({0, 0, 15, 60}); };
  const auto keys = sim.between(0, 3);
  const std::array shares{share(), share(), share(), share() / 4, share() / 4};

  std::vector<planned_message> messages(sim.between(1, 14));
  for (auto& next : messages) {
    next.key = keys > 0 && sim.chance(80) ? fmt::format("k{}", sim.between(1, keys)) : "";
    next.nature = sim.one_of(natures);
    next.defers = sim.chance(shares[0]);
    next.heeds_token = sim.chance(shares[1]);
    next.is_request = sim.chance(shares[2]);
    next.delay = sim.chance(shares[3]) ? sim.between(1ms, 300ms) : 0ms;
    if (sim.chance(shares[4]))
      next.expires = sim.between(1ms, 500ms);
  }
  for (int killers = sim.one_of({0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2}); killers > 0; --killers)
    sim.one_of(messages).nature = nature::kills;
  return messages;
}

plan draw_plan(world& sim) {
  plan drawn{.lease = sim.one_of({400ms, 600ms}),
             .broker_timeout = 200ms,
             .most_in_flight = sim.one_of<std::size_t>({4, 8, 8192}),
             .pushes = sim.chance(25),
             .faults = sim.one_of({0, 0, 1, 1, 2, 3, 5, 8})};
  drawn.settings = &settings_for(drawn);
  sim.note("lease {} ms, at most {} in flight", drawn.lease.count(), drawn.most_in_flight);
  for (int index = 0, groups = sim.one_of({1, 1, 2}); index < groups; ++index)
    drawn.groups.push_back(draw_group(sim, index));
  drawn.messages = draw_messages(sim);
  return drawn;
}

class deployment {
public:
  explicit deployment(world& sim) : sim_{sim}, slots_(sim.between(1, 3)) {
    for (auto& slot : slots_) {
      slot.host = &sim_.add_machine();
      launch(slot);
    }
  }

  void play() {
    send_from(0);
    for (int count = 0; count < plan_.faults; ++count)
      sim_.after(sim_.between(0ms, storm), [this] { strike(); });
    for (int count = sim_.one_of({0, 0, 1, 3}); count > 0; --count)
      sim_.after(sim_.between(0ms, storm), [this] { operate(); });

    const auto is_at_rest = [this] {
      std::size_t held = 0;
      for (const auto& slot : slots_)
        held += slot.current ? slot.current->held() : 1;
      return held == 0 && judge_.all_finished() && sim_.now() >= storm;
    };
    sim_.require(sim_.run_until(is_at_rest, time_to_heal),
                 "work has not ended long after the last fault; first unfinished: '{}'",
                 judge_.first_unfinished());
    check_broker_is_empty();
    sim_.require(sim_.run_until([this] { return health_fault().empty(); }, time_to_heal),
                 "health is wrong long after the last fault: {}", health_fault());

    relaunches_ = false;
    for (const auto& slot : slots_)
      if (slot.current)
        slot.current->shut_down(100ms);
    const auto all_ended = [this] { return std::ranges::none_of(slots_, &place::current); };
    sim_.require(sim_.run_until(all_ended, time_to_heal * 2), "rule 10: a process never exits");
  }

private:
  struct place {
    machine* host = nullptr;
    service* current = nullptr;
  };

  void launch(place& slot) {
    if (!relaunches_)
      return;
    slot.current = &lives_.emplace_back(
        fmt::format("p{}", lives_.size()), plan_, broker_, *slot.host, [this, &slot] {
          slot.current = nullptr;
          sim_.after(sim_.between(0ms, 200ms), [this, &slot] { launch(slot); });
        });
    for (int group = 0; group < std::ssize(plan_.groups); ++group)
      for (int copies = sim_.chance(10) ? 2 : 1; copies > 0; --copies)
        slot.current->listen(group, sim_.one_of({1, 1, 2, 4}), sim_.one_of<std::size_t>({1, 1, 4}));
  }

  /// In bursts, so that there are backlogs and batches.
  void send_from(std::size_t next) {
    transports::publication burst{destination};
    mailroom::message_builder builder{destination};
    const mailroom::header_map asking{{std::string{mailroom::reply_to_header}, reply_channel}};
    for (int count = sim_.between(1, 8); count > 0 && next < plan_.messages.size(); --count) {
      const auto& message = plan_.messages[next];
      const auto id = std::to_string(next++);
      mailroom::message_parts parts{id, message.key, id, message.is_request ? &asking : nullptr};
      if (message.delay > 0ms)
        parts.due_at = mailroom::wall_now() + message.delay;
      if (message.expires)
        parts.expires_at = mailroom::wall_now() + *message.expires;
      burst.messages.push_back(builder.build(parts));
      sim_.note("message {} is sent with the key '{}'", id, message.key);
    }
    const auto* const batch = &burst;
    broker_.direct->publish({&batch, 1});
    if (next < plan_.messages.size())
      sim_.after(sim_.between(0ms, storm / 3), [this, next] { send_from(next); });
  }

  /// What an operator may do, which excuses nothing.
  void operate() {
    auto* const chosen = sim_.one_of(slots_).current;
    if (chosen == nullptr)
      return;
    if (const auto draw = sim_.between(0, 9); draw < 5)
      chosen->pause_a_listener(sim_.between(0ms, 300ms));
    else if (draw < 9)
      chosen->shut_down(sim_.one_of({0ms, 100ms, 1000ms}));
    else
      chosen->listen_in_vain();
  }

  void strike() {
    auto* const victim = sim_.one_of(slots_).current;
    if (victim == nullptr)
      return;
    auto& status = victim->status();
    const auto span = sim_.between(1ms, plan_.lease * 2);
    switch (sim_.between(0, 9)) {
    case 0:
    case 1:
      return victim->crash_an_actor();
    case 2:
    case 3:
      return victim->stall_an_actor(span);
    case 4:
      return victim->freeze(span);
    case 5:
      return victim->die();
    case 6:
      if (sim_.chance(50))
        return sim_.jump_wall_clock(-span);
      judge_.clock_jumped_ahead();
      return sim_.jump_wall_clock(span);
    case 7:
      sim_.note("the writes of {} are refused for {} ms", status.name, span.count() * 2);
      status.letters_fail_until = sim_.now() + span * 2;
      break;
    default:
      status.link_failures = sim_.one_of({15, 50, 100});
      status.link_bad_until = sim_.now() + span;
      sim_.note("{}% of the calls of {} fail for {} ms", status.link_failures, status.name,
                span.count());
      // Left to chance, a shutdown would seldom meet an outage.
      if (sim_.chance(25))
        sim_.after(sim_.between(0ms, span), [victim] {
          if (victim->status().alive)
            victim->shut_down(0ms);
        });
    }
    status.disturbed = true;
  }

  void check_broker_is_empty() {
    const auto found = broker_.direct->inspect(destination);
    for (const auto& group : found.at(0).groups)
      sim_.require(group.ready == 0 && group.in_flight == 0 && group.waiting == 0,
                   "the broker still has messages for {}", group.name);
  }

  std::string health_fault() const {
    for (const auto& slot : slots_)
      if (auto fault = slot.current ? slot.current->health_fault() : ""; !fault.empty())
        return fault;
    return {};
  }

  world& sim_;
  const plan plan_ = draw_plan(sim_);
  referee judge_{sim_, plan_};
  broker broker_{sim_, plan_, judge_};
  std::vector<place> slots_;
  std::list<service> lives_; // The dead too, as the referee refers to them.
  bool relaunches_ = true;
};

} // namespace

void delivery_schedule(world& sim) {
  deployment{sim}.play();
}

} // namespace simulation
