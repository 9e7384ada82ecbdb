// Who gets which messages, and how long they are kept.

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

overrides keeping(const std::string& limit, const std::string& value) {
  // A back end may take up to a lease to look again at what it had to keep.
  return {{"messaging.retention." + limit, value},
          {"messaging.db.poll", "10ms"},
          {"messaging.lease", "1s"}};
}

void ignore(std::string_view) {}

/// Shows that retention has run since now, by seeing it empty another destination.
void wait_for_retention(const sandbox& box, app& listening, const std::string& suffix) {
  const auto witness = box.orders + suffix;
  listening.listen(witness, ignore);
  listening.send(witness, "x");
  eventually("retention to run", [&] { return box.status_of(listening, witness).kept == 0; });
}

/// Returns a time after all that is stored, once the clock has passed it.
timestamp next_moment() {
  const auto moment = wall_now() + 2ms;
  eventually("the clock", [&] { return wall_now() > moment; });
  return moment;
}

TEST_CASE_METHOD(sandbox, "rule 3: every group gets every message, and its listeners share them") {
  recorder shipped;
  recorder invoiced;
  recorder<int> sharing;
  app first{with()};
  app second{with()};
  for (app* each : {&first, &second}) {
    // Neither listener goes on until the other has a message too.
    each->listen(orders, {.group = "shipping"}, [&](const std::string& payload) {
      if (sharing.items().size() < 2)
        sharing.add(1);
      if (can().free_sharing)
        sharing.wait_for_count(2);
      shipped.add(payload);
    });
    each->start();
  }
  first.listen(orders, {.group = "invoicing"}, into(invoiced));
  first.send_batch(orders, numbered("m", 300));
  shipped.wait_for_count(300);
  wait_until_drained(first, "shipping");
  CHECK(sorted(shipped.items()) == sorted(numbered("m", 300)));
  CHECK_THAT(invoiced.wait_for_count(300), in_turn(numbered("m", 300)));
}

TEST_CASE_METHOD(sandbox, "rule 3: a late group starts at the earliest kept; an old one goes on") {
  if (!can().late_groups)
    return;
  recorder early;
  recorder late;
  {
    app first{with()};
    first.send(orders, "before any group");
    first.listen(orders, into(early));
    first.start();
    early.wait_for_count(1);
  }
  app second{with()};
  second.send(orders, "between");
  second.listen(orders, into(early));
  second.listen(orders, {.group = "late"}, into(late));
  second.start();
  CHECK_THAT(early.wait_for_count(2), in_turn({"before any group", "between"}));
  CHECK_THAT(late.wait_for_count(2), in_turn({"before any group", "between"}));
}

TEST_CASE_METHOD(sandbox, "rule 3: start declares all its groups before any reads") {
  recorder seen;
  app app{with(keeping("time", "0"))};
  app.send(orders, "x");
  for (const auto& group : numbered("group", 20))
    app.listen(orders, {.group = group}, into(seen));
  app.start();
  CHECK(status_of(app, orders).groups.size() == 20);
  CHECK(seen.wait_for_count(20) == texts(20, "x"));
}

TEST_CASE_METHOD(sandbox, "names that differ in letter case are different names") {
  recorder seen;
  app app{with()};
  app.listen(orders + ":a", {.group = "g"}, into(seen));
  app.listen(orders + ":a", {.group = "G"}, into(seen));
  app.start();
  app.send(orders + ":A", "other");
  app.send(orders + ":a", "marker");
  CHECK(seen.wait_for_count(2) == texts{"marker", "marker"});
}

TEST_CASE_METHOD(sandbox, "a group is declared from the earliest, the latest or a time") {
  if (!can().late_groups)
    return;
  app app{with()};
  app.send(orders, "old");
  const auto moment = next_moment();
  app.send_batch(orders, {"recent", "more recent"});
  app.declare(orders, {.group = "earliest"});
  app.declare(orders, {.group = "time", .from = moment});
  app.declare(orders, {.group = "latest", .from = latest});
  app.declare(orders, {.group = "earliest", .from = latest});
  app.send(orders, "new");
  app.start();

  auto read_by = [&](const std::string& group, std::size_t count) {
    recorder seen;
    auto listener = app.listen(orders, {.group = group}, into(seen));
    seen.wait_for_count(count);
    wait_until_drained(app, group);
    listener.stop();
    return seen.items();
  };
  CHECK_THAT(read_by("earliest", 4), in_turn({"old", "recent", "more recent", "new"}));
  CHECK_THAT(read_by("time", 3), in_turn({"recent", "more recent", "new"}));
  CHECK(read_by("latest", 1) == texts{"new"});
}

TEST_CASE_METHOD(sandbox, "forgetting a group frees what only it held") {
  if (!can().retention)
    return;
  app app{with(keeping("time", "0"))};
  app.declare(orders, {.group = "retired"});
  app.listen(orders, ignore);
  app.start();
  app.send_batch(orders, numbered("m", 10));
  wait_until_drained(app);
  wait_for_retention(*this, app, ".witness");
  CHECK(kept() == numbered("m", 10));

  CHECK(app.forget(orders, "retired"));
  CHECK_FALSE(app.forget(orders, "retired"));
  CHECK_FALSE(app.forget(orders + ".unknown", "retired"));
  CHECK(status_of(app, orders).groups.size() == 1);
  eventually("the backlog to go", [&] { return kept().empty(); });
}

TEST_CASE_METHOD(sandbox, "a listener whose group is forgotten declares it again") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, into(seen));
  app.start();
  app.send(orders, "before");
  wait_until_handled(listener, 1);
  CHECK(app.forget(orders, "workers"));
  app.send(orders, "after");
  seen.wait_for("after");
}

TEST_CASE_METHOD(sandbox, "a watcher sees all, takes nothing and leaves nothing") {
  if (!can().retention)
    return;
  recorder watched;
  app app{with(keeping("time", "0"))};
  app.send(orders, "before");
  auto watcher = app.listen(orders, {.watch = true}, [&](const std::string& payload) {
    watched.add(payload);
    if (payload == "rejected")
      throw reject{"no"};
  });
  app.start();
  app.send_batch(orders, {"rejected", "after"});
  CHECK(watched.wait_for("after") == texts{"before", "rejected", "after"});
  wait_until_handled(watcher, 2);
  CHECK(status_of(app, orders).groups.empty());
  wait_for_retention(*this, app, ".during");
  watcher.stop();
  wait_for_retention(*this, app, ".after");
  CHECK(kept() == texts{"before", "rejected", "after"});
  CHECK(app.dead_letters(orders).list().empty());
}

TEST_CASE_METHOD(sandbox, "a watcher is no group, and takes nothing from one") {
  recorder watched;
  recorder seen;
  app app{with()};
  app.declare(orders);
  app.listen(orders, {.watch = true}, into(watched));
  app.start();
  app.send(orders, "x");
  CHECK(watched.wait_for_count(1) == texts{"x"});
  CHECK(status_of(app, orders).groups.size() == 1);
  app.listen(orders, into(seen));
  CHECK(seen.wait_for_count(1) == texts{"x"});
}

TEST_CASE_METHOD(sandbox, "a group that is forgotten is no longer listed, and others go on") {
  recorder seen;
  app app{with()};
  app.declare(orders, {.group = "retired"});
  app.declare(orders, {.group = "kept"});
  app.send(orders, "x");
  CHECK(app.forget(orders, "retired"));
  CHECK_FALSE(app.forget(orders, "retired"));
  CHECK(status_of(app, orders).groups.size() == 1);
  app.listen(orders, {.group = "kept"}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(1) == texts{"x"});
}

TEST_CASE_METHOD(sandbox, "a watcher outlasts many leases without seeing a message twice") {
  recorder watched;
  app app{with(short_lease)};
  auto watcher = app.listen(orders, {.watch = true}, into(watched));
  app.start();
  app.send(orders, "first");
  watched.wait_for("first");
  wait_until_idle(watcher, 900ms);
  app.send(orders, "second");
  CHECK(watched.wait_for("second") == texts{"first", "second"});
}

TEST_CASE_METHOD(sandbox, "rule 3: retention drops the oldest finished messages") {
  if (!can().retention)
    return;
  const auto [limit, value, most] = GENERATE(table<std::string, std::string, std::size_t>(
      {{"max-messages", "10", 10}, {"max-size", "20000", 20}, {"time", "50ms", 0}}));
  CAPTURE(limit);
  const auto payloads = numbered(std::string(1000, 'x'), 100);
  app app{with(keeping(limit, value))};
  app.listen(orders, ignore);
  app.start();
  for (const auto& payload : payloads)
    app.send(orders, payload);
  wait_until_drained(app);
  eventually("retention", [&, most = most] { return kept().size() <= most; });
  auto left = kept();
  CHECK(left.size() >= most / 2);
  CHECK(std::ranges::equal(left, std::span{payloads}.last(left.size())));
}

TEST_CASE_METHOD(sandbox, "rule 3: retention spares what is unread, unfinished or dead") {
  if (!can().retention)
    return;
  const auto limit = GENERATE(as<std::string>{}, "max-messages", "max-size", "time");
  CAPTURE(limit);
  recorder seen;
  gate finish;
  app app{with(keeping(limit, "0"))};
  app.start();
  app.send_batch(orders, {"rejected", "running", "next"});
  wait_for_retention(*this, app, ".unread");
  CHECK(kept().size() == 3);

  auto listener = app.listen(orders, [&](const std::string& payload) {
    seen.add(payload);
    if (payload == "rejected")
      throw reject{"no"};
    finish.wait();
  });
  seen.wait_for("running");
  wait_until_dead(listener, 1);
  app.listen(orders + ".dlq", into(seen));
  seen.wait_for_count(3);
  wait_for_retention(*this, app, ".unfinished");
  CHECK_THAT(kept(), Catch::Contains(texts{"running", "next"}));

  finish.open();
  eventually("the finished to go", [&] { return kept().empty(); });
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"rejected"});
}

TEST_CASE_METHOD(sandbox, "rule 3: one long wait does not keep the messages after it") {
  if (!can().retention)
    return;
  app app{with(keeping("max-messages", "0"))};
  app.listen(orders, [](std::string_view payload) {
    if (payload == "waits")
      throw retry_after{1h};
  });
  app.start();
  app.send(orders, "waits");
  for (int round = 0; round < 20; ++round)
    app.send_batch(orders, numbered("m", 100));
  // A back end may keep or drop neighbours together.
  eventually("retention", [&] { return status_of(app, orders).kept < 500; });
  CHECK(group_of(app).waiting == 1);
}

TEST_CASE_METHOD(sandbox, "a message that waits while retention drops its neighbours comes back") {
  if (!can().retention)
    return;
  recorder seen;
  app app{with(keeping("time", "0"))};
  app.listen(orders, {.retry = {.backoff = 300ms}}, [&](const std::string& text, delivery& now) {
    if (text == "m7" && now.attempt() == 1)
      throw std::runtime_error{"later"};
    seen.add(text);
  });
  app.start();
  app.send_batch(orders, numbered("m", 20));
  CHECK(sorted(seen.wait_for_count(20)) == sorted(numbered("m", 20)));
  eventually("retention", [&] { return kept().empty(); });
}

TEST_CASE_METHOD(sandbox, "status counts what is ready, in flight, waiting and dead") {
  if (!can().exact_status)
    return;
  gate running;
  gate finish;
  app app{with()};
  app.declare(orders, {.group = "absent"});
  auto listener = app.listen(orders, [&](std::string_view payload) {
    if (payload == "dead")
      throw reject{"no"};
    if (payload == "waiting")
      throw retry_after{1h};
    if (payload == "running") {
      running.open();
      finish.wait();
    }
  });
  app.start();
  CHECK(group_of(app).oldest == 0ms);
  const auto before = wall_now();
  app.send_batch(orders, {"done", "dead", "waiting", "running"});
  running.wait();
  listener.pause();
  app.send_batch(orders, {"ready", "ready too"});
  eventually("the figures", [&] {
    auto now = group_of(app);
    return now.ready == 2 && now.in_flight == 1 && now.waiting == 1;
  });
  next_moment();
  auto status = status_of(app, orders);
  const auto elapsed = wall_now() - before;
  finish.open();
  CHECK(status.kept == 6);
  CHECK(status.dead == 1);
  REQUIRE(status.groups.size() == 2);
  CHECK(status.groups[0].name == "absent");
  CHECK(status.groups[0].ready == 6);
  CHECK(status.groups[0].in_flight == 0);
  for (const auto& group : status.groups) {
    CHECK(group.oldest > 0ms);
    CHECK(group.oldest <= elapsed);
  }
  CHECK(std::ranges::count(app.status(), orders + ".dlq", &destination_status::name) == 0);
}

} // namespace
} // namespace mailroom::test
