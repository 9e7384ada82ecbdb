// The transport contract itself, below the listeners. These tests step a broker call by call, which
// one that pushes does not allow.

#include <cstdlib>

#include <rapidcheck.h>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

using namespace transports;

constexpr credit plenty{.messages = 1000, .bytes = 1 << 20};

/// One connection, on a transport of its own, that subscribes to one group.
class client {
public:
  client(const settings& from, subscription wanted)
      : subscription_{std::make_shared<subscription>(std::move(wanted))}, transport_{open(from)} {
    reconnect();
    link().declare({&subscription_->group, 1});
  }

  void reconnect() {
    link_ = transport_->connect(steady_now() + deadline,
                                [this](const std::string& name) { woken.add(name); });
  }

  connection& link() {
    link_->set_deadline(steady_now() + deadline);
    return *link_;
  }

  void publish_parts(const std::vector<message_parts>& all) {
    publication one{subscription_->group.destination};
    message_builder builder{one.destination};
    for (const auto& parts : all)
      one.messages.push_back(builder.build(parts));
    if (auto refused = link().publish(std::vector<const publication*>{&one}); !refused.empty())
      throw std::runtime_error{refused[0].why};
  }

  void publish(const texts& payloads) {
    std::vector<message_parts> all;
    for (const auto& payload : payloads)
      all.push_back({.id = payload, .payload = payload});
    publish_parts(all);
  }

  exchange_reply exchange(exchange_request request) {
    request.subscription = subscription_;
    return link().exchange(std::vector<const exchange_request*>{&request}).at(0);
  }

  std::vector<leased_message> fetch(credit wanted = plenty) {
    for (;;)
      if (auto reply = exchange({.fetch = wanted}); !reply.messages.empty() || !reply.more)
        return reply.messages;
  }

  /// Lets time act until there is a message.
  leased_message take_over() {
    std::vector<leased_message> taken;
    eventually("a message to come back", [&] {
      link().maintain();
      taken = fetch({1, plenty.bytes});
      return !taken.empty();
    });
    return taken[0];
  }

  group_status status() {
    for (const auto& destination : link().inspect(subscription_->group.destination))
      for (const auto& group : destination.groups)
        if (group.name == subscription_->group.name)
          return group;
    throw std::runtime_error{"inspect() does not list the group"};
  }

  recorder<> woken;

private:
  std::shared_ptr<const subscription> subscription_;
  std::unique_ptr<transport> transport_;
  std::unique_ptr<connection> link_;
};

TEST_CASE_METHOD(sandbox, "rule 6: a holder whose lease passed on cannot disturb the new one") {
  if (can().pushes)
    return;
  client old_holder{with(short_lease), {{orders, "g"}}};
  client new_holder{with({{"messaging.db.poll", "20ms"}}), {{orders, "g"}}};
  old_holder.publish(texts{"x"});
  const auto stale = old_holder.fetch().at(0).receipt;
  const auto taken = new_holder.take_over();
  CHECK(taken.history.attempt == 1);
  CHECK(taken.history.lapses == 1);

  CHECK(old_holder.exchange({.renew = {stale}}).lost == std::vector{stale});
  CHECK(old_holder.exchange({.settle = {{stale, outcome::trial, 1, 1}}}).lost ==
        std::vector{stale});
  for (auto ending : {outcome::done, outcome::expired, outcome::retry, outcome::release}) {
    CHECK(old_holder.exchange({.settle = {{stale, ending, 7}}, .fetch = plenty}).messages.empty());
    CHECK(new_holder.status().in_flight == 1);
  }
  CHECK(new_holder.exchange({.renew = {taken.receipt}}).lost.empty());
  new_holder.exchange({.settle = {{taken.receipt}}});
  CHECK(new_holder.status().in_flight == 0);
  CHECK(new_holder.status().expired == 0);
}

TEST_CASE_METHOD(sandbox, "a receipt is good once, so a settlement can be repeated") {
  if (can().pushes)
    return;
  client holder{with(), {{orders, "g"}}};
  holder.publish(texts{"x", "y"});
  const exchange_request release{.settle = {{holder.fetch().at(0).receipt, outcome::release}}};
  holder.reconnect();
  holder.exchange(release);
  CHECK(holder.fetch().at(0).body.payload() == "x");
  holder.exchange(release);
  CHECK(holder.fetch().empty());
  CHECK(holder.status().in_flight == 2);
}

TEST_CASE_METHOD(sandbox, "rule 6: a renewed lease stays while another lapses") {
  if (can().pushes)
    return;
  const overrides lease{{"messaging.lease", "600ms"}, {"messaging.db.poll", "20ms"}};
  client holder{with(lease), {{orders, "g"}}};
  holder.publish(texts{"renewed", "left"});
  const auto renewed = holder.fetch({1, plenty.bytes}).at(0).receipt;
  REQUIRE(holder.fetch().size() == 1);
  std::vector<leased_message> back;
  eventually("a lapse", [&] {
    holder.link().maintain();
    auto reply = holder.exchange({.renew = {renewed}, .fetch = plenty});
    back = reply.messages;
    return !back.empty() || !reply.lost.empty();
  });
  REQUIRE(back.size() == 1);
  CHECK(back[0].body.payload() == "left");
}

TEST_CASE_METHOD(sandbox, "rule 7: attempts, lapses and deaths are remembered apart") {
  if (can().pushes)
    return;
  client holder{with({{"messaging.lease", "100ms"}, {"messaging.db.poll", "20ms"}}),
                {{orders, "g"}}};
  holder.publish(texts{"x"});
  auto reply =
      holder.exchange({.settle = {{holder.take_over().receipt, outcome::retry, 2, 0, 5ms}}});
  CHECK(reply.next_due.value() <= 10ms);
  holder.take_over();
  holder.take_over();
  auto suspect = holder.take_over();
  CHECK(suspect.history.lapses == 2);
  holder.exchange({.settle = {{suspect.receipt, outcome::trial, 2, 1}}});
  auto history = holder.take_over().history;
  CHECK(history.attempt == 2);
  CHECK(history.lapses == 3);
  CHECK(history.deaths == 1);
}

TEST_CASE_METHOD(sandbox, "a fetch keeps to its credit, and gives at least one message") {
  if (can().pushes)
    return;
  client reader{with(), {{orders, "g"}, can().ordered && GENERATE(false, true)}};
  reader.publish(numbered(std::string(5000, 'x'), 20));
  CHECK(reader.exchange({}).messages.empty());
  CHECK(reader.fetch({3, plenty.bytes}).size() == 3);
  CHECK(reader.fetch({100, 1}).size() == 1);
  // Each is 10 kB with its id. The one that crosses the limit may be included.
  auto count = reader.fetch({100, 35'000}).size();
  CHECK((count >= 1 && count <= 4));
}

TEST_CASE_METHOD(sandbox, "after an empty fetch, the waker hears of new work") {
  if (can().pushes)
    return;
  client reader{with(), {{orders, "g"}, can().ordered}};
  client other{with(), {{orders, "g"}, can().ordered}};
  other.publish_parts({{.id = "1", .key = "k"}});
  const auto held = other.fetch().at(0).receipt;
  std::function<void()> cause;
  SECTION("a publication") {
    cause = [&] { other.publish(texts{"x"}); };
  }
  SECTION("a release") {
    cause = [&] { other.exchange({.settle = {{held, outcome::release}}}); };
  }
  SECTION("a retry that falls due") {
    cause = [&] {
      other.exchange({.settle = {{held, outcome::retry, 2, 0, 20ms}}});
      eventually("the retry", [&] {
        other.link().maintain();
        return other.status().ready == 1;
      });
      // It may count as ready once it is due, before it has been moved.
      other.link().maintain();
    };
  }
  if (can().ordered) {
    SECTION("a key that is freed") {
      other.publish_parts({{.id = "2", .key = "k"}});
      cause = [&] { other.exchange({.settle = {{held}}}); };
    }
  }
  REQUIRE(reader.fetch().empty());
  const auto before = reader.woken.items().size();
  cause();
  CHECK(reader.woken.wait_for_count(before + 1).back() == orders);
  CHECK(reader.fetch().size() == 1);
}

TEST_CASE_METHOD(sandbox, "removed messages are neither browsed nor delivered") {
  if (can().pushes)
    return;
  const auto dead = orders + ".dlq";
  client reader{with(), {{dead, "g"}}};
  reader.publish(numbered("m", 4));
  auto page = reader.link().browse(dead, 0);
  REQUIRE(page.messages.size() == 4);
  reader.link().remove(dead, std::vector{page.messages[0].position, page.messages[2].position});
  CHECK(reader.link().browse(dead, 0).messages.size() == 2);
  CHECK(reader.link().browse(dead, page.end).messages.empty());
  CHECK(reader.status().ready == 2);
  auto left = reader.fetch();
  REQUIRE(left.size() == 2);
  CHECK(left[0].body.payload() == "m1");
  CHECK(left[1].body.payload() == "m3");
}

TEST_CASE_METHOD(sandbox, "rule 9: a group that becomes ordered runs its backlog in key order") {
  if (!can().ordered || !can().delay || can().pushes)
    return;
  client plain{with(), {{orders, "g"}}};
  client ordered{with(), {{orders, "g"}, true}};
  plain.publish_parts({{.id = "a", .key = "k", .payload = "a"},
                       {.id = "b", .key = "k", .payload = "b"},
                       {.id = "c", .key = "k", .payload = "c", .due_at = wall_now() + 1h},
                       {.id = "d", .key = "k", .payload = "d"}});
  plain.exchange({.settle = {{plain.fetch({1, plenty.bytes}).at(0).receipt, outcome::release}}});

  for (const auto* expected : {"a", "b"}) {
    const auto next = ordered.fetch();
    REQUIRE(next.size() == 1);
    CHECK(next[0].body.payload() == expected);
    ordered.exchange({.settle = {{next[0].receipt}}});
  }
  CHECK(ordered.fetch().empty());
  CHECK(ordered.status().waiting == 1);
  CHECK(ordered.status().ready == 1);
}

/// What one group must look like, whatever the back end.
class group_model {
public:
  group_model(const settings& from, const subscription& wanted)
      : real{from, wanted}, ordered_{wanted.ordered} {}

  void published(int number, const message_parts& parts) {
    unfinished_[number] = {std::string{parts.key}, parts.priority, 1, parts.due_at.has_value()};
  }

  void fetch(credit most) {
    const auto fetched = real.fetch(most);
    RC_ASSERT(fetched.size() <= most.messages);
    for (const auto& leased : fetched) {
      const int number = std::stoi(std::string{leased.body.payload()});
      RC_LOG() << "  leased " << number << '\n';
      RC_ASSERT(unfinished_.contains(number));
      auto& expected = unfinished_.at(number);
      RC_ASSERT(!expected.held);
      RC_ASSERT(!is_behind_its_key(number));
      RC_ASSERT(leased.body.key() == expected.key);
      RC_ASSERT(leased.history.attempt == expected.attempt);
      expected.held = leased.receipt;
      expected.waits = false;
    }
    for (const auto& [number, left] : unfinished_) {
      if (left.held || left.waits || is_behind_its_key(number))
        continue;
      RC_ASSERT(!fetched.empty());
      // With `ordered`, a message may still be behind its key where the group has not read yet.
      if (!ordered_)
        RC_ASSERT(left.priority <= fetched.back().body.priority());
    }
  }

  /// Settles every `stride`th leased message from the `first`.
  void settle(outcome ending, int first, int stride) {
    exchange_request request;
    int place = 0;
    for (auto& [number, entry] : std::map{unfinished_}) {
      if (!entry.held || place++ % stride != first % stride)
        continue;
      RC_LOG() << "  settled " << number << " as " << static_cast<int>(ending) << '\n';
      const bool retries = ending == outcome::retry;
      request.settle.push_back(
          {*entry.held, ending, entry.attempt + retries, 0, retries ? first * 1ms : 0ms});
      unfinished_[number] = {entry.key, entry.priority, entry.attempt + retries, retries};
      if (ending == outcome::done)
        unfinished_.erase(number);
    }
    real.exchange(request);
  }

  void check_status() {
    const auto status = real.status();
    const auto held = std::ranges::count_if(unfinished_, [](auto& at) { return !!at.second.held; });
    RC_ASSERT(status.in_flight.value() == held);
    RC_ASSERT(status.ready.value() + status.waiting.value() + held == std::ssize(unfinished_));
  }

  void drain() {
    for (const auto limit = steady_now() + 10s; !unfinished_.empty();) {
      RC_ASSERT(steady_now() < limit);
      real.link().maintain();
      fetch(plenty);
      settle(outcome::done, 0, 1);
    }
    fetch(plenty);
    check_status();
  }

  client real;

private:
  struct entry {
    std::string key;
    int priority = 0;
    int attempt = 1;
    bool waits = false;
    std::optional<receipt> held{};
  };

  bool is_behind_its_key(int number) const {
    const auto own = unfinished_.find(number);
    return ordered_ && !own->second.key.empty() &&
           std::any_of(unfinished_.begin(), own,
                       [&](const auto& older) { return older.second.key == own->second.key; });
  }

  bool ordered_;
  std::map<int, entry> unfinished_;
};

int pick(int limit) {
  return *rc::gen::resize(100, rc::gen::inRange(0, limit));
}

TEST_CASE_METHOD(sandbox, "any sequence of calls loses nothing, leases once and keeps key order") {
  if (can().pushes)
    return;
  ::setenv("RC_PARAMS", "seed=1 max_success=25", /*overwrite=*/0);
  // Retention takes all that it may, so that it would take too much if it could.
  const auto eager =
      with({{"messaging.retention.max-messages", "0"}, {"messaging.db.poll", "1ms"}});
  int run = 0;
  const bool holds = rc::check([&] {
    const auto destination = orders + "." + std::to_string(run++);
    group_model plain{eager, {{destination, "plain"}}};
    group_model ordered{eager, {{destination, "ordered"}, can().ordered}};
    int sent = 0;
    auto publish = [&] {
      texts payloads(1 + pick(6));
      std::vector<message_parts> all;
      for (auto& payload : payloads) {
        // Some are large, for back ends that store messages together up to a size.
        payload = std::to_string(sent) + std::string(pick(5) == 4 ? 40'000 : 0, ' ');
        auto& parts = all.emplace_back(message_parts{.id = "id", .payload = payload});
        parts.key = std::array{"", "a", "b", "c"}.at(pick(4));
        parts.priority = can().priority ? std::array{0, 0, 0, 0, 4, 9}.at(pick(6)) : 0;
        if (can().delay && pick(8) == 7)
          parts.due_at = wall_now() + 3ms;
        RC_LOG() << "published " << sent << " key '" << parts.key << "' priority " << parts.priority
                 << (parts.due_at ? " delayed\n" : "\n");
        plain.published(sent, parts);
        ordered.published(sent++, parts);
      }
      plain.real.publish_parts(all);
    };
    for (int steps = pick(80); steps > 0; --steps) {
      auto& group = pick(2) == 0 ? plain : ordered;
      const int action = pick(12);
      RC_LOG() << (&group == &plain ? "plain" : "ordered") << " does " << action << '\n';
      if (action < 2) {
        publish();
      } else if (action < 6) {
        group.fetch({static_cast<std::size_t>(1 + pick(6)), action == 5 ? 100 : plenty.bytes});
      } else if (action < 10) {
        const std::array endings{outcome::done, outcome::done, outcome::release, outcome::retry};
        const int first = pick(3);
        group.settle(endings.at(action - 6), first, 1 + pick(3));
      } else if (action == 10) {
        group.real.link().maintain();
      } else {
        group.real.reconnect();
      }
      group.check_status();
    }
    plain.drain();
    ordered.drain();
  });
  CHECK(holds);
}

} // namespace
} // namespace mailroom::test
