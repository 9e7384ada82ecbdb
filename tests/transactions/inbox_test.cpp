// Deduplication, the delivery's transaction, and steps.

#include "transactions/shop.hpp"

#include <boost/describe.hpp>

#include <csignal>
#include <deque>

namespace mailroom::test {

struct charge {
  std::string card;
  int cents = 0;
};
BOOST_DESCRIBE_STRUCT(charge, (), (card, cents))

namespace {

const listen_options once{.deduplicate = true};

void wait_until_duplicates(const listener& by, std::int64_t count) {
  eventually("duplicates", [&] { return by.stats().duplicates >= count; });
}

std::string attempt_of(const std::string& payload, const delivery& current) {
  return payload + " " + std::to_string(current.attempt());
}

TEST_CASE("an id or a header's value is handled once a group, by any instance") {
  const shop box{EITHER_BROKER};
  recorder<> by_id;
  recorder<> by_header;
  recorder<> other_group;
  for (const int run : {0, 1}) {
    app both{box.with()};
    const auto ids = both.listen(box.orders, once, into(by_id));
    both.listen(box.orders, {.group = "other", .deduplicate = true}, into(other_group));
    both.listen(box.orders, {.group = "header", .deduplicate = "order"}, into(by_header));
    both.start();
    both.send_batch(box.orders, std::vector<outgoing<std::string>>{
                                    {"a", {.headers = {{"order", "2"}}, .id = "1"}},
                                    {"b", {.id = "2"}},
                                    {"b", {.id = "2"}},
                                    {"c", {.headers = {{"order", "2"}}, .id = "3"}}});
    for (const auto* group : {"workers", "other", "header"})
      box.wait_until_drained(both, group);
    wait_until_duplicates(ids, run == 0 ? 1 : 4);
  }
  CHECK(by_id.items() == texts{"a", "b", "c"});
  CHECK(other_group.items() == texts{"a", "b", "c"});
  CHECK(by_header.items() == texts{"a", "b"});
}

TEST_CASE("a failure releases the key, for a retry and for a replay") {
  const shop box{EITHER_BROKER};
  recorder<> seen;
  app both{box.with()};
  const auto worker = both.listen(box.orders, {.deduplicate = true, .retry = {.max_attempts = 2}},
                                  [&](const std::string& payload, delivery& current) {
                                    if (seen.add(attempt_of(payload, current)) < 3)
                                      throw std::runtime_error{"not yet"};
                                  });
  both.start();
  both.send(box.orders, "a", {.id = "1"});
  wait_until_dead(worker, 1);
  both.dead_letters(box.orders).replay();
  wait_until_handled(worker, 1);
  both.send(box.orders, "a", {.id = "1"});
  wait_until_duplicates(worker, 1);
  CHECK(seen.items() == texts{"a 1", "a 2", "a 1"});
}

TEST_CASE("a duplicate waits for as long as the first is running") {
  const shop box{EITHER_BROKER};
  const bool first_fails = GENERATE(false, true);
  recorder<> seen;
  gate finish;
  const auto handler = [&](const std::string& payload, delivery& current) {
    seen.add(attempt_of(payload, current));
    if (payload == "first")
      finish.wait();
    if (payload == "first" && first_fails)
      throw reject{"no"};
  };
  const auto given = box.with({{"messaging.inbox.stagnation", "600ms"}});
  app first{given};
  first.listen(box.orders, once, handler);
  first.start();
  first.send(box.orders, "first", {.id = "1"});
  seen.wait_for_count(1);
  app second{given};
  second.listen(box.orders, once, handler);
  second.start();
  second.send(box.orders, "copy", {.id = "1"});
  eventually("the stagnation to pass", [&] { return box.group_of(second).oldest > 900ms; });
  CHECK(starting_with("copy", seen.items()).empty());
  finish.open();
  box.wait_until_drained(second);
  CHECK(starting_with("copy", seen.items()) == (first_fails ? texts{"copy 1"} : texts{}));
}

TEST_CASE("after a kill the claim is taken over, steps resume, and effects happen once") {
  const shop box{EITHER_BROKER};
  const overrides quick{{"messaging.lease", "600ms"}, {"messaging.db.poll", "20ms"}};
  app heir{box.with(quick)};
  heir.send(box.orders, "order", {.id = "1"});
  process doomed{box.peer("handle", quick)};
  doomed.wait_for_line("stuck");
  doomed.signal(SIGKILL);
  doomed.wait();

  heir.send(box.orders, "order", {.id = "1"});
  heir.listen(box.orders, once, [&](std::string_view, delivery& current) {
    const auto charged = current.step("charge", [] { return "charged again"; });
    note(current.transaction(), charged);
    heir.send(box.orders + ".billed", charged);
  });
  heir.start();
  box.wait_until_drained(heir);
  box.wait_until_outbox_is_empty();
  CHECK(box.notes() == texts{"charged by the peer"});
  CHECK(box.status_of(heir, box.orders + ".billed").kept == 1);
  CHECK(heir.dead_letters(box.orders).list().empty());
}

TEST_CASE("writes and sends happen exactly once among instances that fail") {
  const shop box{EITHER_BROKER};
  const auto ids = numbered("order-", 40);
  std::atomic<int> calls = 0;
  std::deque<app> instances;
  while (instances.size() < 2) {
    auto& next = instances.emplace_back(box.with(quick_poll));
    next.listen(box.orders, {.concurrency = 2, .deduplicate = true, .retry = {.max_attempts = 50}},
                [&](const std::string& payload, delivery& current) {
                  const auto call = ++calls;
                  note(current.transaction(), payload + " " + std::to_string(call));
                  current.transaction().send(box.orders + ".billed", payload);
                  if (call % 4 == 0)
                    throw std::runtime_error{"after the work"};
                });
    next.start();
  }
  for (const auto& id : ids)
    for (auto& sender : instances)
      sender.send(box.orders, id, {.id = id});
  box.wait_until_drained(instances[0]);
  box.wait_until_outbox_is_empty();
  for (const auto& id : ids)
    CHECK(starting_with(id + " ", box.notes()).size() == 1);
  CHECK(box.status_of(instances[0], box.orders + ".billed").kept == 40);
}

TEST_CASE("a transaction rolls back if a peer has marked its message meanwhile") {
  const shop box{EITHER_BROKER};
  recorder<> started;
  gate finish;
  app both{box.with()};
  both.listen(box.orders, {.concurrency = 2, .deduplicate = true},
              [&](const std::string& payload, delivery& current) {
                if (started.add(payload) == 1)
                  finish.wait();
                note(current.transaction(), payload);
              });
  both.start();
  both.send(box.orders, "slow", {.id = "1"});
  started.wait_for_count(1);
  box.own.run("DELETE FROM mailroom_inbox"); // As if the claim had stagnated.
  both.send(box.orders, "quick", {.id = "1"});
  eventually("the quick one", [&] { return !box.notes().empty(); });
  finish.open();
  box.wait_until_drained(both);
  CHECK(box.notes() == texts{"quick"});
}

TEST_CASE("marks and steps expire, and their rows go") {
  const shop box{EITHER_BROKER};
  recorder<> seen;
  app both{box.with({{"messaging.inbox.ttl", "100ms"}, {"messaging.db.poll", "20ms"}})};
  const auto worker = both.listen(box.orders, once, [&](std::string_view, delivery& current) {
    current.step("only", [&] { seen.add("ran"); });
  });
  both.start();
  for (const int count : {1, 2}) {
    both.send(box.orders, "a", {.id = "1"});
    wait_until_handled(worker, count);
    eventually("the rows to go", [&] {
      return box.own.count("mailroom_inbox") + box.own.count("mailroom_steps") == 0;
    });
  }
  CHECK(seen.items().size() == 2);
}

TEST_CASE("batches and deferred deliveries are deduplicated too") {
  const shop box{EITHER_BROKER};
  recorder<> batched;
  recorder<std::shared_ptr<deferred>> held;
  app both{box.with()};
  both.listen_batch(box.orders, {.group = "batch", .deduplicate = true},
                    [&](batch<std::string>& payloads) {
                      for (const auto& payload : payloads)
                        batched.add(payload);
                    });
  both.listen(box.orders, once, [&](std::string_view, delivery& current) {
    held.add(std::make_shared<deferred>(current.defer()));
  });
  both.start();
  for (const std::string id : {"1", "1", "1"})
    both.send(box.orders, id, {.id = id});
  box.wait_until_drained(both, "batch");
  held.wait_for_count(1)[0]->fail("once");
  held.wait_for_count(2)[1]->done();
  box.wait_until_drained(both);
  CHECK(batched.items() == texts{"1"});
  CHECK(held.items().size() == 2);
}

TEST_CASE("a handler's mistakes cost attempts, and end in the dead letters") {
  const shop box{broker::database};
  app both{box.with({{"messaging.retry.max-attempts", "2"}})};
  const std::map<std::string, std::function<void(delivery&)>> mistakes{
      {"absent", [](delivery& it) { it.transaction().execute("DELETE FROM absent"); }},
      {"reached twice",
       [](delivery& it) {
         for (int count = 0; count < 2; ++count)
           it.step("same", [] {});
       }},
      {"inside a transaction",
       [](delivery& it) {
         note(it.transaction(), "undone");
         it.step("late", [] {});
       }},
      {"be deferred",
       [](delivery& it) {
         note(it.transaction(), "undone");
         it.defer().done();
       }},
  };
  const auto worker = both.listen(
      box.orders, once, [&](const std::string& which, delivery& it) { mistakes.at(which)(it); });
  both.start();
  for (const auto& mistake : mistakes)
    both.send(box.orders, mistake.first);
  wait_until_dead(worker, 4);
  for (const auto& letter : both.dead_letters(box.orders).list())
    CHECK_THAT(std::string{letter.header(error_header).value()},
               Contains(std::string{letter.payload()}));
  CHECK(box.notes().empty());
}

TEST_CASE("a retry and a replay resume at the first unfinished step") {
  const shop box{EITHER_BROKER};
  recorder<> ran;
  const auto handler = [&](std::string_view, delivery& current) {
    current.step("void", [&] { ran.add("void"); });
    const auto text = current.step("text", [&] { return ran.add("text"), std::string{"a\0b", 3}; });
    const auto paid = current.step("struct", [&] { return ran.add("struct"), charge{text, 250}; });
    current.step("write", [&] {
      const auto count = ran.add("write");
      note(current.transaction(), std::to_string(count));
      if (count < 6)
        throw std::runtime_error{"not yet"};
    });
    ran.add(text + paid.card + std::to_string(paid.cents));
  };
  {
    app first{box.with({{"messaging.retry.max-attempts", "2"}})};
    const auto worker = first.listen(box.orders, handler);
    first.start();
    first.send(box.orders, "order");
    wait_until_dead(worker, 1);
  }
  app second{box.with()};
  const auto worker = second.listen(box.orders, handler);
  second.start();
  second.dead_letters(box.orders).replay();
  wait_until_handled(worker, 1);
  CHECK(ran.items() ==
        texts{"void", "text", "struct", "write", "write", "write", {"a\0ba\0b250", 9}});
  CHECK(box.notes() == texts{"6"});
}

TEST_CASE("an outage of the database costs no attempt, and repeats no finished work",
          "[server][outage]") {
  const shop box{broker::apart};
  recorder<> seen;
  gate go;
  app both{box.with({{"messaging.retry.max-attempts", "1"},
                     {"messaging.lease", "1s"},
                     {"messaging.db.poll", "20ms"},
                     {"messaging.timeout", "1s"}})};
  both.listen(box.orders, {.concurrency = 3, .deduplicate = true},
              [&](const std::string& payload, delivery& current) {
                seen.add(attempt_of(payload, current));
                go.wait();
                if (payload == "writes")
                  note(current.transaction(), payload);
              });
  both.start();
  both.send_batch(box.orders, {"plain0", "plain1", "writes"});
  seen.wait_for_count(3);
  const auto cut = steady_now();
  server::crash();
  go.open();
  both.send(box.orders, "during");
  eventually("a lease's time to pass", [&] { return steady_now() > cut + 1500ms; });
  server::start();
  box.wait_until_drained(both);
  CHECK(distinct(seen.items()) == texts{"during 1", "plain0 1", "plain1 1", "writes 1"});
  CHECK(starting_with("plain", seen.items()).size() == 2);
  CHECK(own_connection{box.database}.count("notes") == 1);
  CHECK(both.dead_letters(box.orders).list().empty());
}

TEST_CASE("beside a remote broker the inbox refuses the default file", "[redis]") {
  const sandbox box;
  app worker{box.with()};
  CHECK_THROWS_WITH(worker.listen(box.orders, once, [](std::string_view) {}),
                    Contains("mailroom.db.url"));
  CHECK(std::filesystem::is_empty(box.folder.path()));
}

} // namespace
} // namespace mailroom::test
