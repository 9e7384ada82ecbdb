// Real processes that share a broker, and die.

#include <csignal>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

constexpr int killed = 128 + SIGKILL;

/// A handler that records `payload#attempt`.
auto attempts_into(recorder<>& seen) {
  return [&seen](const std::string& payload, delivery& current) {
    seen.add(payload + "#" + std::to_string(current.attempt()));
  };
}

texts without_attempts(texts items) {
  for (auto& item : items)
    item.erase(item.find('#'));
  return items;
}

/// The distinct lines of the peers' journal that say a handler returned.
texts all_done(const scratch& folder) {
  return distinct(starting_with("done", lines_of(folder.read("journal"))));
}

TEST_CASE_METHOD(sandbox, "rule 6: a peer takes over from a process that is killed") {
  if (!can().durable)
    return;
  recorder seen;
  app survivor{with(short_lease)};
  survivor.send(orders, "finished");
  process victim{peer({"listen", "obey"}, short_lease)};
  victim.wait_for_line("settled 1");
  survivor.send(orders, "stuck");
  victim.wait_for_line("start stuck");
  victim.signal(SIGKILL);
  survivor.listen(orders, attempts_into(seen));
  survivor.start();
  seen.wait_for_count(1);
  wait_until_drained(survivor);
  CHECK(without_attempts(seen.items()) == texts{"stuck"});
  CHECK((seen.items() == texts{"stuck#1"} || !can().free_release));
}

TEST_CASE_METHOD(sandbox, "rule 2: killing listeners in mid-flow loses nothing") {
  if (!can().durable)
    return;
  const auto payloads = numbered("m", many(5000));
  app app{with()};
  app.send_batch(orders, payloads);
  for (int life = 0; life < 2; ++life)
    process{peer({"listen", "parallel"}, short_lease)}.wait_for_lines(many(500));
  process last{peer({"listen", "parallel"}, short_lease)};
  // A deadline for each tenth, since an emulator on a busy machine gives only a few a second.
  for (std::size_t tenths = 1; tenths <= 10; ++tenths)
    eventually("more to be done",
               [&] { return all_done(folder).size() >= payloads.size() * tenths / 10; });
  wait_until_drained(app);
  CHECK(all_done(folder) == sorted(numbered("done m", many(5000))));
}

TEST_CASE_METHOD(sandbox, "rule 1: every send that a killed process saw confirmed is there") {
  if (!can().durable)
    return;
  auto sending = peer({"send"});
  for (const auto& payload : numbered("m", 100'000))
    sending.input += payload + "\n";
  process sender{sending};
  sender.wait_for_lines(100);
  sender.signal(SIGKILL);
  const auto confirmed = lines_of(sender.wait().out);
  const auto stored = kept();
  CHECK(confirmed == numbered("sent m", static_cast<int>(confirmed.size())));
  CHECK_THAT(stored, in_turn(numbered("m", static_cast<int>(stored.size()))));
  CHECK(stored.size() >= confirmed.size());
}

TEST_CASE_METHOD(sandbox, "rule 6: a process paused past its lease is stopped and does no harm") {
  if (!can().durable || !can().fencing)
    return;
  recorder seen;
  gate finish;
  app survivor{with({{"messaging.db.poll", "20ms"}})};
  survivor.send(orders, "patient");
  auto one_attempt = short_lease;
  one_attempt["messaging.retry.max-attempts"] = "1";
  process sleeper{peer({"listen", "obey"}, one_attempt)};
  sleeper.wait_for_line("start patient");
  // A process that is paused inside a write may lock out the others: then try another moment.
  eventually("a pause between writes", [&] {
    sleeper.signal(SIGSTOP);
    auto probe = peer({"send"}, {{"messaging.timeout", "1s"}});
    probe.args[1] += ".probe";
    probe.input = "x\n";
    const bool is_free = run(probe).out == "sent x\n";
    if (!is_free)
      sleeper.signal(SIGCONT);
    return is_free;
  });
  auto listener = survivor.listen(orders, [&](const std::string& payload, delivery& current) {
    auto token = current.stop_token();
    attempts_into(seen)(payload, current);
    finish.wait();
  });
  survivor.start();
  seen.wait_for_count(1);

  sleeper.signal(SIGCONT);
  sleeper.wait_for_line("stopped patient");
  sleeper.signal(SIGTERM);
  CHECK(sleeper.wait().status == 0);
  check_figures(survivor, {.in_flight = 1});
  finish.open();
  wait_until_drained(survivor);
  CHECK(seen.items() == texts{"patient#1"});
  CHECK(survivor.dead_letters(orders).list().empty());
}

TEST_CASE_METHOD(sandbox, "rule 7: a message that kills its process is dead-lettered alone") {
  if (!can().durable)
    return;
  app app{with()};
  app.declare(orders);
  auto payloads = numbered("slow", 8);
  payloads.insert(payloads.begin() + 2, "poison");
  app.send_batch(orders, payloads);
  int deaths = 0;
  bool buried = false;
  for (bool drained = false; !drained && deaths < 10;) {
    process worker{peer({"listen", "obey", "parallel"}, short_lease)};
    eventually("a death or the end", [&] {
      buried = buried || worker.out().find("buried") != std::string::npos;
      drained = buried && all_done(folder).size() == 8;
      return drained || worker.out().find("start poison") != std::string::npos;
    });
    if (!drained) {
      REQUIRE(worker.wait().status == killed);
      ++deaths;
    }
  }
  // Two lapses and three trials. A lease may also lapse before the handler has started.
  CHECK(deaths >= 3);
  CHECK(deaths <= 5);
  auto dead = app.dead_letters(orders).list();
  REQUIRE(payloads_of(dead) == texts{"poison"});
  CHECK_THAT(std::string{dead[0].header(error_header).value()}, Contains("process"));
  CHECK(all_done(folder) == numbered("done slow", 8));
}

TEST_CASE_METHOD(sandbox, "rule 9: ordered holds across instances that are killed") {
  if (!can().durable || !can().ordered)
    return;
  const texts keys{"slow-a", "slow-b", "slow-c", "slow-d", "slow-e", "slow-f"};
  // Without fencing, order holds only while no living holder's lease lapses on a slow broker.
  const auto listening =
      peer({"listen", "obey", "parallel", "ordered"},
           {{"messaging.lease", can().fencing ? "1s" : "6s"}, {"messaging.db.poll", "20ms"}});
  app app{with()};
  // Otherwise the backlog would be copied to the group while two peers race to declare it.
  if (!can().late_groups)
    app.declare(orders);
  app.send_batch(orders, interleaved(keys, 10));
  for (int life = 0; life < 2; ++life) {
    process first{listening};
    process second{listening};
    eventually("some work", [&] { return lines_of(first.out() + second.out()).size() > 20; });
  }
  process first{listening};
  process second{listening};
  eventually("all to be done", [&] { return all_done(folder).size() >= keys.size() * 10; });
  wait_until_drained(app);

  // A message may be repeated, but only before the next of its key starts.
  std::map<std::string, texts> runs;
  for (const auto& event : lines_of(folder.read("journal"))) {
    const auto payload = event.substr(event.find(' ') + 1);
    auto& of_key = runs[payload.substr(0, keys[0].size())];
    if (of_key.empty() || of_key.back() != payload)
      of_key.push_back(payload);
  }
  for (const auto& key : keys)
    CHECK(runs[key] == numbered(key, 10));
}

TEST_CASE_METHOD(sandbox, "rule 10: after SIGTERM a stuck handler does not keep the process") {
  if (!can().durable)
    return;
  recorder seen;
  app app{with()};
  app.send_batch(orders, {"stuck", "patient"});
  const bool is_signalled_twice = GENERATE(false, true);
  process worker{peer({"listen", "obey", "parallel"},
                      {{"shutdown.timeout", is_signalled_twice ? "unlimited" : "500ms"}})};
  worker.wait_for_line("start stuck");
  worker.wait_for_line("start patient");
  worker.signal(SIGTERM);
  if (is_signalled_twice)
    worker.signal(SIGINT);
  else
    worker.wait_for_line("stopped patient");
  CHECK(worker.wait().status < 128);

  // The lease is longer than the deadline, so these were released.
  app.listen(orders, attempts_into(seen));
  app.start();
  const auto again = sorted(seen.wait_for_count(2));
  CHECK(without_attempts(again) == texts{"patient", "stuck"});
  CHECK((again == texts{"patient#1", "stuck#1"} || !can().free_release));
}

TEST_CASE_METHOD(sandbox, "a send wakes a listener in another process, with no poll") {
  if (!can().durable)
    return;
  app app{with()};
  process worker{peer({"listen"})};
  worker.wait_for_line("ready");
  for (const auto& payload : numbered("m", 20)) {
    app.send(orders, payload);
    worker.wait_for_line("done " + payload);
    wait_until_drained(app);
  }
  if (can().delay) {
    app.send(orders, "delayed", {.delay = 50ms});
    worker.wait_for_line("done delayed");
  }
  worker.signal(SIGTERM);
  const auto ended = worker.wait();
  CHECK(ended.status == 0);
  CHECK(ended.err.empty());
}

TEST_CASE_METHOD(sandbox, "a watcher that is killed does not hold messages for ever") {
  if (!can().durable || !can().retention)
    return;
  auto keep_nothing = short_lease;
  keep_nothing["messaging.retention.time"] = "0";
  app app{with(keep_nothing)};
  app.send_batch(orders, {"stuck", "next"});
  process{peer({"listen", "obey", "watch"}, short_lease)}.wait_for_line("start stuck");
  auto listener = app.listen(orders, [](std::string_view) {});
  app.start();
  eventually("retention", [&] { return kept().empty(); });
  wait_until_handled(listener, 2);
}

} // namespace
} // namespace mailroom::test
