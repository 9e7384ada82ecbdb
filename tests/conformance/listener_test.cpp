// When handlers run: order, leases, prefetch, pausing and shutdown.

#include <thread>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

/// A handler that records each payload, and keeps those that start with `held` until `finish`.
auto holding(recorder<>& seen, const gate& finish) {
  return [&seen, &finish](const std::string& payload) {
    seen.add(payload);
    if (payload.starts_with("held"))
      finish.wait();
  };
}

TEST_CASE_METHOD(sandbox, "rules 2 and 6: slow work stays leased, and is not run twice") {
  recorder seen;
  gate finish;
  const overrides lease{{"messaging.lease", "600ms"}, {"messaging.db.poll", "20ms"}};
  app slow{with(lease)};
  app peer{with(lease)};
  auto listener = slow.listen(orders, [&](const std::string& payload, delivery& current) {
    auto token = current.stop_token();
    holding(seen, finish)(payload);
    if (token.stop_requested())
      seen.add("stopped");
  });
  slow.start();
  slow.send(orders, "held");
  seen.wait_for("held");
  auto rival = peer.listen(orders, into(seen));
  peer.start();
  wait_until_idle(rival, 1800ms);
  CHECK(listener.stats().handled == 0);
  CHECK(listener.idle_for() == 0ms);
  check_figures(peer, {.in_flight = 1});
  finish.open();
  wait_until_handled(listener, 1);
  wait_until_drained(peer);
  CHECK(seen.items() == texts{"held"});
}

TEST_CASE_METHOD(sandbox, "rule 8: a listener that turns slow hoards nothing from a peer") {
  if (!can().free_sharing)
    return;
  recorder seen;
  recorder by_peer;
  gate finish;
  app slow{with()};
  app peer{with()};
  auto listener = slow.listen(orders, holding(seen, finish));
  slow.start();
  // Quick messages first, so that the prefetch has grown.
  slow.send_batch(orders, numbered("quick", many(500)));
  wait_until_handled(listener, many(500));
  auto rest = numbered("m", 100);
  auto all = rest;
  all.insert(all.begin(), "held");
  slow.send_batch(orders, all);
  seen.wait_for("held");
  peer.listen(orders, into(by_peer));
  peer.start();
  // Where there is no order, the slow one may have run some first.
  const auto before = starting_with("m", seen.items());
  CHECK((before.empty() || !can().total_order));
  auto after = by_peer.wait_for_count(rest.size() - before.size());
  after.insert(after.end(), before.begin(), before.end());
  CHECK(sorted(after) == sorted(rest));
  finish.open();
}

TEST_CASE_METHOD(sandbox, "rule 8: a slow message delays none that a free worker could run") {
  recorder seen;
  gate finish;
  app app{with()};
  auto listener = app.listen(orders, {.concurrency = 3}, holding(seen, finish));
  app.start();
  auto payloads = numbered("m", many(2000));
  payloads[many(1000)] = payloads[many(1000) + 1] = "held";
  app.send_batch(orders, payloads);
  wait_until_handled(listener, many(2000) - 2);
  finish.open();
  CHECK(sorted(seen.wait_for_count(payloads.size())) == sorted(payloads));
}

TEST_CASE_METHOD(sandbox, "rule 9: one key's messages run one at a time, in order") {
  if (!can().sequence)
    return;
  const texts keys{"a", "b", "c", "d", "e"};
  recorder events;
  app app{with()};
  app.listen(orders, {.concurrency = 4}, [&](const std::string& payload) {
    events.add(payload);
    // Long enough, now and then, for prefetched messages to be given back.
    std::this_thread::sleep_for(payload.ends_with("50") ? 150ms : 0ms);
    std::this_thread::yield();
    events.add(payload);
  });
  app.start();
  app.send_batch(orders, interleaved(keys, many(200)));
  auto seen = events.wait_for_count(many(2000));
  for (const auto& key : keys) {
    texts expected;
    for (const auto& payload : numbered(key, many(200)))
      expected.insert(expected.end(), 2, payload);
    CHECK(starting_with(key, seen) == expected);
  }
}

TEST_CASE_METHOD(sandbox, "rule 9: a busy key holds up no other") {
  if (!can().sequence)
    return;
  const bool ordered = GENERATE(false, true);
  if (ordered && !can().ordered)
    return;
  recorder seen;
  gate finish;
  app app{with()};
  app.listen(orders, {.concurrency = 2, .ordered = ordered}, holding(seen, finish));
  app.start();
  app.send_batch(orders, interleaved({"held"}, 300));
  app.send(orders, "other", {.key = "other"});
  seen.wait_for("other");
  CHECK(sorted(seen.wait_for("held0")) == texts{"held0", "other"});
  finish.open();
  CHECK(starting_with("held", seen.wait_for_count(301)) == numbered("held", 300));
}

TEST_CASE_METHOD(sandbox, "rule 9: ordered holds across instances and retries") {
  if (!can().ordered)
    return;
  const texts keys{"a", "b", "c", "d"};
  recorder finished;
  app first{with()};
  app second{with()};
  for (app* each : {&first, &second}) {
    each->listen(orders, {.concurrency = 2, .ordered = true},
                 [&](const std::string& payload, delivery& current) {
                   if (payload.ends_with('3') && current.attempt() == 1)
                     throw std::runtime_error{"once"};
                   if (payload.ends_with("39"))
                     throw reject{"never"};
                   finished.add(payload);
                 });
    each->start();
  }
  first.send_batch(orders, interleaved(keys, 50));
  finished.wait_for_count(keys.size() * 49);
  wait_until_drained(first);
  for (const auto& key : keys) {
    auto expected = numbered(key, 50);
    std::erase(expected, key + "39");
    CHECK(starting_with(key, finished.items()) == expected);
  }
}

TEST_CASE_METHOD(sandbox, "rule 9: a key that waits for a retry holds up only itself") {
  if (!can().ordered || !can().free_keys)
    return;
  const bool was_ordered = GENERATE(true, false);
  if (!was_ordered && can().pushes)
    return;
  CAPTURE(was_ordered);
  {
    app before{with()};
    auto first = before.listen(orders, {.ordered = was_ordered},
                               [](std::string_view) { throw retry_after{1h}; });
    before.start();
    before.send(orders, "first", {.key = "waits"});
    wait_until_retried(first, 1);
  }
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, {.ordered = true}, into(seen));
  app.start();
  app.send_batch(orders, interleaved({"waits"}, many(3000)));
  app.send(orders, "other", {.key = "other"});
  app.send(orders, "no key");
  CHECK_THAT(seen.wait_for_count(2), in_turn({"other", "no key"}));
  wait_until_handled(listener, 2);
  check_figures(app, {.ready = many(3000)});
}

TEST_CASE_METHOD(sandbox, "a group that becomes ordered runs its waiting retries in key order") {
  if (!can().ordered || !can().exact_status)
    return;
  {
    app before{with()};
    before.listen(orders, [&](std::string_view payload) {
      throw retry_after{payload == "k0" ? 700ms : 400ms};
    });
    before.send_batch(orders, interleaved({"k"}, 3));
    before.start();
    eventually("the retries to wait", [&] { return group_of(before).waiting == 3; });
  }
  recorder seen;
  app app{with()};
  app.send(orders, "k3", {.key = "k"});
  app.listen(orders, {.concurrency = 2, .ordered = true}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(4) == numbered("k", 4));
}

TEST_CASE_METHOD(sandbox, "a delayed message waits, and holds up no other") {
  if (!can().delay)
    return;
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, into(seen));
  app.start();
  const auto before = wall_now();
  app.send(orders, "next hour", {.delay = 1h});
  app.send_batch(orders, {outgoing{"soon", {.delay = 200ms}}, outgoing{"now"}});
  seen.wait_for("soon");
  CHECK(wall_now() - before >= 200ms);
  CHECK(sorted(seen.wait_for("now")) == texts{"now", "soon"});
  check_figures(app, {.waiting = 1});
}

TEST_CASE_METHOD(sandbox, "a higher priority overtakes a backlog") {
  if (!can().priority)
    return;
  recorder seen;
  app app{with()};
  if (GENERATE(true, false))
    app.declare(orders);
  auto expected = numbered("m", 3000);
  app.send_batch(orders, expected);
  app.send(orders, "high", {.priority = 5});
  app.send(orders, "highest", {.priority = 9});
  app.send(orders, "high too", {.priority = 5});
  app.listen(orders, {.ordered = can().ordered && GENERATE(false, true)}, into(seen));
  app.start();
  seen.wait_for_count(expected.size() + 3);
  wait_until_drained(app);
  expected.insert(expected.begin(), {"highest", "high", "high too"});
  CHECK(seen.items() == expected);
}

TEST_CASE_METHOD(sandbox, "with ordered, a key's send order beats priority and delay") {
  if (!can().ordered || !can().priority || !can().delay)
    return;
  recorder seen;
  app app{with()};
  app.send(orders, "k0", {.key = "k", .delay = 100ms});
  app.send(orders, "k1", {.key = "k"});
  app.send(orders, "k2", {.key = "k", .priority = 9});
  app.send(orders, "k3", {.key = "k", .priority = 3});
  app.listen(orders, {.concurrency = 2, .ordered = true}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(4) == numbered("k", 4));
}

TEST_CASE_METHOD(sandbox, "an expired message is counted and not handled") {
  recorder seen;
  app app{with()};
  app.send(orders, "stale", {.expires = 1ms});
  const auto expired = wall_now() + 1ms;
  app.send(orders, "fresh", {.expires = 1h});
  eventually("the clock", [&] { return wall_now() > expired; });
  auto listener = app.listen(orders, into(seen));
  app.start();
  eventually("both", [&] { return listener.stats().expired + listener.stats().handled == 2; });
  wait_until_drained(app);
  app.stop();
  CHECK(seen.items() == texts{"fresh"});
  CHECK(listener.stats().expired == 1);
  CHECK(listener.stats().handled == 1);
  CHECK((group_of(app).expired == 1 || !can().exact_status));
  CHECK(app.dead_letters(orders).list().empty());
}

TEST_CASE_METHOD(sandbox, "handlers that send cannot deadlock, however small the queues") {
  recorder seen;
  app app{with({{"messaging.max-pending", "1"}, {"messaging.max-in-flight", "4"}})};
  app.listen(orders, {.concurrency = 4}, [&](int depth) {
    if (depth < 7)
      app.send_batch(orders, {depth + 1, depth + 1});
    seen.add("");
  });
  app.start();
  app.send(orders, 0);
  seen.wait_for_count(255);
  wait_until_drained(app);
  CHECK(seen.items().size() == 255);
}

TEST_CASE_METHOD(sandbox, "a listener can be added, paused, resumed and stopped while running") {
  recorder seen;
  recorder witnessed;
  app app{with()};
  app.listen(orders, {.group = "witness"}, into(witnessed));
  app.start();
  auto listener = app.listen(orders, into(seen));
  auto send_and_witness = [&](const std::string& payload) {
    app.send(orders, payload);
    witnessed.wait_for(payload);
    wait_for_figures(app, {.ready = 1});
  };
  app.send(orders, "running");
  wait_until_handled(listener, 1);

  listener.pause();
  send_and_witness("paused");
  CHECK(seen.items() == texts{"running"});
  listener.resume();
  seen.wait_for("paused");

  listener.stop();
  listener.stop();
  listener.resume();
  send_and_witness("stopped");
  CHECK(seen.items() == texts{"running", "paused"});
  app.listen(orders, into(seen));
  CHECK(seen.wait_for("stopped") == texts{"running", "paused", "stopped"});
}

TEST_CASE_METHOD(sandbox, "an app that a handler makes and destroys finishes its sends") {
  const auto next = orders + "-next";
  recorder seen;
  app outer{with()};
  outer.listen(orders, [&](const std::string&) {
    app inner{with()};
    for (const auto& payload : numbered("m", 200))
      std::ignore = inner.send_async(next, payload);
  });
  outer.listen(next, into(seen));
  outer.send(orders, "go");
  outer.start();
  CHECK_THAT(seen.wait_for_count(200), in_turn(numbered("m", 200)));
}

TEST_CASE_METHOD(sandbox, "a handler can pause or stop its own listener, or stop its app") {
  recorder seen;
  const int half = many(500);
  listener self;
  app app{with()};
  std::function<void()> halt;
  SECTION("pause") {
    halt = [&] { self.pause(); };
  }
  SECTION("stop") {
    halt = [&] { self.stop(); };
  }
  SECTION("stop the app") {
    halt = [&] { app.stop(); };
  }
  self = app.listen(orders, [&](const std::string& payload) {
    if (static_cast<int>(seen.add(payload)) == half)
      halt();
  });
  app.send_batch(orders, numbered("m", 2 * half));
  app.start();
  wait_until_handled(self, half);
  wait_for_figures(app, {.ready = half, .in_flight = 0});
  app.stop();
  CHECK(std::ssize(seen.items()) == half);
  check_figures(app, {.ready = half});
}

TEST_CASE_METHOD(sandbox, "a stop token's callback can stop the app") {
  gate asked;
  app app{with()};
  app.send(orders, "x");
  app.listen(orders, {.timeout = 200ms}, [&](const message&, delivery& current) {
    const std::stop_callback on_timeout{current.stop_token(), [&] {
                                          app.stop();
                                          asked.open();
                                        }};
    asked.wait();
  });
  app.start();
  asked.wait();
  app.stop();
  check_figures(app, {.ready = 1});
}

TEST_CASE_METHOD(sandbox, "rule 10: a stop releases the unstarted at once, and lets the rest end") {
  if (!can().free_sharing || !can().total_order)
    return;
  recorder seen;
  recorder by_peer;
  gate finish;
  app stopping{with()};
  app peer{with()};
  auto listener = stopping.listen(orders, holding(seen, finish));
  stopping.start();
  stopping.send_batch(orders, numbered("quick", 200));
  wait_until_handled(listener, 200);
  stopping.send_batch(orders, {"held", "a", "b"});
  seen.wait_for("held");
  stopping.request_stop();
  peer.listen(orders, [&](const std::string& payload, delivery& current) {
    by_peer.add(payload + std::to_string(current.attempt()));
  });
  peer.start();
  by_peer.wait_for_count(2);
  finish.open();
  stopping.stop();
  CHECK(listener.stats().handled == 201);
  wait_until_drained(peer);
  CHECK(sorted(by_peer.items()) == (can().free_release ? texts{"a1", "b1"} : texts{"a2", "b2"}));
}

TEST_CASE_METHOD(sandbox, "rule 10: shutting down never costs an attempt") {
  if (!can().free_release)
    return;
  recorder seen;
  {
    app stopping{with({{"shutdown.timeout", "1s"}})};
    stopping.listen(orders, {.concurrency = 2, .retry = {.max_attempts = 1}},
                    [&](const std::string& payload, delivery& current) {
                      auto token = current.stop_token();
                      seen.add(payload);
                      if (wait_for_stop(token) && payload == "throws")
                        throw std::runtime_error{"interrupted"};
                    });
    stopping.send_batch(orders, {"returns", "throws"});
    CHECK(stopping.run([&] { return seen.items().size() == 2; }) == 0);
  }
  recorder<int> attempts;
  app next{with()};
  next.listen(orders, [&](std::string_view, delivery& now) { attempts.add(now.attempt()); });
  next.start();
  CHECK(attempts.wait_for_count(2) == std::vector{1, 1});
}

} // namespace
} // namespace mailroom::test
