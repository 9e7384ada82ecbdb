// Consumer groups: offsets, rebalances, retries and members that are not ours.

#include <atomic>
#include <csignal>
#include <set>
#include <thread>

#include "conformance/sandbox.hpp"
#include "kafka/foreigner.hpp"

namespace mailroom::test {
namespace {

const foreigner::properties of_workers{{"group.id", "workers"}};

auto attempts_into(recorder<>& seen) {
  return [&seen](const std::string& payload, delivery& current) {
    seen.add(payload + "#" + std::to_string(current.attempt()));
  };
}

TEST_CASE_METHOD(sandbox,
                 "the offset stops at an unfinished record, and a crash repeats no other") {
  app app{with(short_lease)};
  app.send_batch(orders, {"m0", "stuck", "m2", "m3"});
  {
    process victim{peer({"listen", "obey", "parallel"}, short_lease)};
    victim.wait_for_line("done m3");
    eventually("the others to be settled", [&] {
      const auto now = group_of(app);
      return now.ready == 0 && now.in_flight == 1;
    });
    CHECK(foreigner{of_workers}.committed(orders) == 1);
  }
  recorder seen;
  app.listen(orders, into(seen));
  app.start();
  wait_until_drained(app);
  CHECK(seen.items() == texts{"stuck"});
  CHECK(foreigner{of_workers}.committed(orders) == 4);
}

TEST_CASE_METHOD(sandbox, "a member that has lost its partition commits nothing for it") {
  recorder seen;
  app app{with()};
  app.send(orders, "patient");
  process sleeper{peer({"listen", "obey"}, short_lease)};
  sleeper.wait_for_line("start patient");
  sleeper.signal(SIGSTOP);
  app.send_batch(orders, {"m1", "m2"});
  const auto listener = app.listen(orders, into(seen));
  app.start();
  wait_until_handled(listener, 3);
  app.stop();

  sleeper.signal(SIGCONT);
  sleeper.wait_for_line("stopped patient");
  sleeper.signal(SIGTERM);
  CHECK(starting_with("start", lines_of(sleeper.wait().out)) == texts{"start patient"});
  CHECK(foreigner{of_workers}.committed(orders) == 3);
}

TEST_CASE_METHOD(sandbox, "a group that starts at the latest and restarts at once misses nothing") {
  const auto from_latest =
      settings::load({.flags = {{"mailroom.messaging.url", with().text("mailroom.messaging.url")},
                                {"spring.kafka.consumer.group-id", "workers"},
                                {"spring.kafka.consumer.auto-offset-reset", "latest"}}});
  recorder seen;
  app sender{with()};
  sender.send(orders, "old");
  for (const bool is_first : {true, false}) {
    app life{from_latest};
    life.listen(orders, into(seen));
    life.start();
    if (is_first) {
      life.stop();
      sender.send(orders, "between");
    } else {
      CHECK(seen.wait_for("between") == texts{"between"});
    }
  }
}

TEST_CASE_METHOD(sandbox, "declare and forget leave the group's other topics alone") {
  const auto other = orders + "-other";
  recorder seen;
  app busy{with()};
  const auto listener = busy.listen(other, into(seen));
  busy.start();
  busy.send(other, "elsewhere");
  wait_until_handled(listener, 1);

  app app{with()};
  app.send(orders, "old");
  app.declare(orders, {.from = latest});
  app.send(orders, "new");
  CHECK(group_of(app).ready == 1);
  CHECK_THROWS_WITH(app.forget(other, "workers"), Contains("stop the group's listeners"));
  auto late = app.listen(orders, into(seen));
  app.start();
  CHECK(seen.wait_for("new") == texts{"elsewhere", "new"});
  late.stop();
  CHECK(app.forget(orders, "workers"));
  CHECK(status_of(app, orders).groups.empty());
  CHECK_FALSE(foreigner{}.has_topic(orders + ".retry.workers"));
  CHECK(foreigner{of_workers}.committed(other) == 1);
}

TEST_CASE_METHOD(sandbox, "rebalances amid retries lose nothing, repeat nothing and share no key") {
  const bool ordered = GENERATE(false, true);
  CAPTURE(ordered);
  const auto keys = numbered("k", 10);
  recorder finished;
  std::array<std::atomic<int>, 10> running{};
  std::atomic<bool> overlapped = false;
  const auto handler = [&](const std::string& payload, delivery& current) {
    if (payload.ends_with('7') && current.attempt() == 1)
      throw std::runtime_error{"once"};
    auto& of_key = running.at(payload[1] - '0');
    overlapped = ++of_key > 1 || overlapped;
    std::this_thread::sleep_for(2ms);
    finished.add(payload);
    --of_key;
  };
  const auto shared =
      with({{"messaging.kafka.partitions", "4"}, {"messaging.retry.backoff", "100ms"}});
  const listen_options options{.concurrency = 4, .ordered = ordered};
  app first{shared};
  first.listen(orders, options, handler);
  first.start();

  int rounds = 0;
  const auto send_round = [&] {
    for (const auto& key : keys)
      first.send(orders, key + "-" + std::to_string(rounds), {.key = key});
    ++rounds;
    std::this_thread::sleep_for(15ms);
  };
  {
    app second{shared};
    const auto joined = second.listen(orders, options, handler);
    second.start();
    eventually("the second to take part", [&] {
      send_round();
      return joined.stats().retried > 3;
    });
  }
  send_round();
  wait_until_drained(first);
  CHECK_FALSE(overlapped);
  for (const auto& key : keys)
    CHECK_THAT(starting_with(key, finished.items()),
               same_texts(numbered(key + "-", rounds), ordered));
}

TEST_CASE_METHOD(sandbox, "a slow handler holds up a rebalance only for the hand-over time") {
  const auto other = orders + "-other";
  recorder seen;
  gate finish;
  app slow{with({{"messaging.kafka.hand-over", "200ms"}})};
  const auto listener = slow.listen(orders, [&](const std::string& payload, delivery& current) {
    const auto token = current.stop_token();
    seen.add(payload);
    finish.wait();
    seen.add(token.stop_requested() ? "stopped" : "finished");
  });
  slow.start();
  slow.send(orders, "slow");
  seen.wait_for("slow");

  app joining{with()};
  joining.send(other, "other");
  joining.listen(other, into(seen));
  joining.start();
  seen.wait_for("other");
  finish.open();
  wait_until_handled(listener, 1);
  wait_until_drained(slow);
  // Its partition came straight back, so it went on.
  CHECK(seen.items() == texts{"slow", "other", "finished"});
}

TEST_CASE_METHOD(sandbox, "a listener that stays paused leaves its partitions to the others") {
  recorder seen;
  app first{with()};
  auto paused = first.listen(orders, [](std::string_view) {});
  first.start();
  first.send(orders, "first");
  wait_until_handled(paused, 1);
  paused.pause();
  {
    app second{with()};
    second.listen(orders, into(seen));
    second.start();
    second.send(orders, "second");
    CHECK(seen.wait_for("second") == texts{"second"});
  }
  first.send(orders, "third");
  paused.resume();
  wait_until_handled(paused, 2);
}

TEST_CASE_METHOD(sandbox, "a foreign member shares the topic, and sees no retry and no replay") {
  foreigner{}.create(orders, 2);
  foreigner member{of_workers};
  member.subscribe(orders);
  recorder ours;
  texts theirs;
  app app{with()};
  const auto listener = app.listen(orders, [&](const std::string& payload, delivery& current) {
    attempts_into(ours)(payload, current);
    if (payload.starts_with("bad"))
      throw std::runtime_error{"no"};
  });
  app.start();
  const auto poll_until = [&](const std::string& what, const std::function<bool()>& satisfied) {
    eventually(what, [&] {
      while (const auto next = member.poll())
        theirs.push_back(*next->value);
      return satisfied();
    });
  };
  foreigner sender;
  int round = 0;
  poll_until("each to have one partition", [&] {
    const auto last = "probe" + std::to_string(round);
    const bool is_split =
        std::ranges::count(theirs, last) == 1 && std::ranges::count(ours.items(), last + "#1") == 1;
    const auto next = "probe" + std::to_string(++round);
    sender.send(orders, {{.value = next}, {.value = next, .partition = 1}});
    return is_split;
  });

  sender.send(orders, {{.value = "bad"}, {.value = "bad", .partition = 1}});
  poll_until("a dead letter", [&] { return listener.stats().dead == 1; });
  CHECK(app.dead_letters(orders).replay() == 1);
  poll_until("another", [&] { return listener.stats().dead == 2; });
  CHECK(starting_with("bad", ours.items()).size() == 6);
  CHECK(starting_with("bad", theirs) == texts{"bad"});
  CHECK(status_of(app, orders).kept == 2 * round + 2);
}

TEST_CASE_METHOD(sandbox, "a listener that its group refuses takes no other down with it") {
  const auto closed = orders + "-closed";
  foreigner{}.create(closed, 1);
  foreigner{}.send(closed, {{.value = "theirs"}});
  foreigner member{{{"group.id", closed}, {"partition.assignment.strategy", "cooperative-sticky"}}};
  member.subscribe(closed);
  eventually("the foreign member to join", [&] { return member.poll().has_value(); });

  recorder seen;
  app app{with({{"messaging.lease", "2s"}})};
  auto working = app.listen(orders, into(seen));
  app.listen(closed, {.group = closed}, into(seen));
  app.start();
  for (const auto& payload : numbered("m", 15)) {
    app.send(orders, payload);
    seen.wait_for(payload);
    wait_until_idle(working, 100ms);
    REQUIRE(app.health().up());
  }
  working.stop();
  eventually("the refusal to show", [&] { return !app.health().up(); });
}

TEST_CASE_METHOD(sandbox, "more retries than fit in memory come when due, across a restart") {
  // With 16 partitions, each has 1 MiB for its waiting retries.
  constexpr int count = 400;
  const auto shared = with({{"messaging.kafka.partitions", "16"}, {"messaging.lease", "4s"}});
  std::array<std::atomic<timestamp>, count> due{};
  recorder<int> woken;
  std::atomic<int> early = 0;
  const auto handler = [&](const std::string& payload) {
    const int number = std::stoi(payload);
    if (due.at(number).load() != timestamp{}) {
      early += wall_now() < due.at(number).load() ? 1 : 0;
      woken.add(number);
      return;
    }
    const duration wait = number % 2 == 0 ? 1h : 300ms + duration{number * 37 % 900};
    due.at(number) = wall_now() + wait;
    throw retry_after{wait};
  };
  std::vector<outgoing<std::string>> messages;
  for (const auto& number : numbered("", count))
    messages.push_back({number + std::string(16'000, ' '), {.key = "one partition"}});
  {
    app first{shared};
    first.send_batch(orders, messages);
    const auto listener = first.listen(orders, handler);
    first.start();
    wait_until_retried(listener, count);
    woken.wait_for_count(count / 8);
  }
  app second{shared};
  second.listen(orders, handler);
  second.start();
  woken.wait_for_count(count / 2);
  eventually("only the long waits to be left", [&] {
    const auto now = group_of(second);
    return now.waiting == count / 2 && now.ready == 0 && now.in_flight == 0;
  });
  const auto all = woken.items();
  CHECK(std::set(all.begin(), all.end()).size() == all.size());
  CHECK(all.size() == count / 2);
  CHECK(early == 0);
}

TEST_CASE_METHOD(sandbox,
                 "the retry topic and the dead letters expire nothing, and are cut by us") {
  app app{with({{"messaging.lease", "2s"}})};
  const auto listener =
      app.listen(orders, [](std::string_view) { throw std::runtime_error{"no"}; });
  app.start();
  app.send(orders, "x");
  wait_until_dead(listener, 1);
  foreigner admin;
  for (const auto& topic : {orders + ".retry.workers", orders + ".dlq"})
    CHECK(admin.config_of(topic, "retention.ms") == "-1");
  eventually("the retries to go", [&] { return admin.start_of(orders + ".retry.workers") == 2; });
  CHECK(app.dead_letters(orders).purge() == 1);
  CHECK(admin.start_of(orders + ".dlq") == 1);
}

TEST_CASE_METHOD(sandbox, "with ordered, a waiting key holds up only itself, across a restart") {
  {
    app first{with({{"messaging.retry.backoff", "1s"},
                    {"messaging.retry.multiplier", "1"},
                    {"messaging.retry.max-attempts", "unlimited"}})};
    first.send_batch(orders, interleaved({"waits", "other"}, 300));
    const auto listener = first.listen(orders, {.ordered = true}, [](std::string_view payload) {
      if (payload == "waits1")
        throw std::runtime_error{"later"};
    });
    first.start();
    wait_until_retried(listener, 1);
    wait_until_handled(listener, 301);
    first.stop();
    CHECK(listener.stats().handled == 301);
    CHECK(foreigner{of_workers}.committed(orders) == 2);
  }
  recorder seen;
  app second{with()};
  second.listen(orders, {.ordered = true}, attempts_into(seen));
  second.start();
  const auto all = seen.wait_for("waits299#1");
  CHECK(all.size() == 299);
  CHECK(all.front() != "waits1#1");
  CHECK(all.front().starts_with("waits1#"));
}

TEST_CASE_METHOD(sandbox, "with ordered, a partition that is full of waiting keys stops no other") {
  foreigner sender;
  sender.create(orders, 2);
  sender.send(orders, std::vector(400, foreigner::record{std::string(50'000, 'x'), "waits"}));
  recorder seen;
  app app{with()};
  const auto listener = app.listen(orders, {.ordered = true}, [&](const message& got) {
    if (got.key() == "waits")
      throw retry_after{1h};
    seen.add(std::string{got.payload()});
  });
  app.start();
  wait_until_retried(listener, 1);
  wait_until_idle(listener, 500ms);
  sender.send(orders, {{.value = "behind", .key = "a"}, {.value = "beside", .partition = 1}});
  CHECK(seen.wait_for("beside") == texts{"beside"});
}

TEST_CASE_METHOD(sandbox, "a topic that is deleted and made again is read from its start") {
  recorder seen;
  app app{with()};
  const auto listener = app.listen(orders, into(seen));
  app.start();
  app.send_batch(orders, numbered("old", 5));
  wait_until_handled(listener, 5);
  foreigner{}.drop(orders);
  eventually("the listener to make it again", [&] {
    const auto all = app.status();
    return std::ranges::any_of(all, [&](auto& it) { return it.name == orders && it.kept == 0; });
  });
  foreigner{}.send(orders, std::vector(7, foreigner::record{"new"}));
  wait_until_handled(listener, 12);
  CHECK(starting_with("new", seen.items()).size() == 7);
}

TEST_CASE_METHOD(sandbox, "records that the broker dropped unread are counted and logged") {
  app app{with()};
  app.declare(orders);
  app.send_batch(orders, numbered("m", 10));
  foreigner{}.delete_before(orders, 7);
  CHECK(group_of(app).lost == 7);
  CHECK(group_of(app).ready == 3);
  CHECK_THAT(
      run({{MAILROOM_COMMAND, "status", "--url", std::getenv("MAILROOM_MESSAGING_URL")}}).out,
      Catch::Contains(": 7 lost"));
  process worker{peer({"listen"}, {{"log.level", "error"}})};
  worker.wait_for_error("dropped 7 records");
  wait_until_drained(app);
  CHECK(group_of(app).lost == 7);
  worker.signal(SIGTERM);
  worker.wait();
}

TEST_CASE_METHOD(sandbox,
                 "a listener on dead letters gets none that was removed from their middle") {
  app app{with()};
  for (const auto& id : numbered("m", 4))
    app.send(orders + ".dlq", id, {.id = id});
  CHECK(app.dead_letters(orders).purge({.id = "m2"}) == 1);
  CHECK(status_of(app, orders).dead == 3);
  recorder seen;
  app.listen(orders + ".dlq", into(seen));
  app.start();
  CHECK(seen.wait_for("m3") == texts{"m0", "m1", "m3"});
  CHECK(app.dead_letters(orders).purge() == 3);
  CHECK(foreigner{}.start_of(orders + ".dlq") == 4);
  CHECK(foreigner{}.start_of(orders + ".dlq.removed") == 1);
}

} // namespace
} // namespace mailroom::test
