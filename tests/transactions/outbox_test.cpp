// The sweeper, rows that other programs write, and the spool.

#include "transactions/shop.hpp"

#include <csignal>
#include <deque>
#include <thread>

namespace mailroom::test {
namespace {

const overrides spooled{{"messaging.spool", "spool.db"}};

void commit(app& sender, const std::string& destination, const texts& payloads) {
  sender.transaction([&](transaction& tx) { tx.send_batch(destination, payloads); });
}

TEST_CASE("rows wait for a broker that is down, and leave in order when it is back") {
  const shop box{broker::down};
  app sender{box.with()};
  const auto payloads = numbered("m", 5);
  for (const auto& payload : payloads)
    commit(sender, box.orders, {payload});
  CHECK_THAT(wait_until(sender, condition::needs_repair), Contains("broker.db"));
  CHECK(sender.unsent().outbox.value().depth == 5);
  eventually("the rows to age", [&] { return sender.unsent().outbox->oldest >= 20ms; });
  CHECK(sender.unsent().outbox->oldest < 1min);
  CHECK_FALSE(sender.unsent().spool);

  box.repair_broker();
  box.wait_until_outbox_is_empty();
  CHECK(box.kept() == payloads);
  wait_until_up(sender);
}

TEST_CASE("another instance sends what a killed one had claimed") {
  const shop box{broker::apart};
  box.kept();
  const own_connection blocker{"broker.db", engine::sqlite};
  blocker.run("BEGIN IMMEDIATE");
  process doomed{box.peer("commit", {{"messaging.outbox.sweep", "1s"}})};
  doomed.wait_for_line("committed");
  eventually("the claim",
             [&] { return box.own.count("mailroom_outbox_leases WHERE held_until > 0") == 1; });
  doomed.signal(SIGKILL);
  doomed.wait();
  blocker.run("ROLLBACK");

  app heir{box.with(quick_poll)};
  heir.start();
  box.wait_until_outbox_is_empty();
  CHECK(box.kept() == texts{"peer"});
  CHECK(box.notes() == texts{"peer"});
}

TEST_CASE("several instances send no row twice, and keep each key's order") {
  const shop box{EITHER_BROKER};
  const texts keys{"a", "b", "c"};
  constexpr int each = 40;
  std::deque<app> instances;
  while (instances.size() < keys.size())
    instances.emplace_back(box.with({{"messaging.db.poll", "5ms"}})).start();
  std::vector<std::future<void>> writers;
  for (const auto& key : keys)
    writers.push_back(std::async(std::launch::async, [&, key] {
      std::size_t turn = 0;
      for (const auto& payload : numbered(key, each))
        instances[++turn % instances.size()].transaction([&](transaction& tx) {
          if (turn % 4 == 0)
            tx.execute(insert(box.orders, payload));
          else
            tx.send(box.orders, payload, {.key = key});
        });
    }));
  for (auto& writer : writers)
    writer.get();
  box.wait_until_outbox_is_empty();
  for (const auto& key : keys)
    CHECK(starting_with(key, box.kept()) == numbered(key, each));
}

TEST_CASE("a row whose id commits late is not passed over", "[server]") {
  const shop box{EITHER_BROKER};
  app sweeper{box.with(quick_poll)};
  sweeper.start();
  const own_connection slow{box.database};
  slow.run("BEGIN");
  slow.run(insert(box.orders, "early"));
  box.own.run(insert(box.orders, "late"));
  box.wait_until_outbox_is_empty();
  slow.run("COMMIT");
  box.wait_until_outbox_is_empty();
  CHECK(box.kept() == texts{"late", "early"});
}

TEST_CASE("a destination that is refused, misnamed or held by a peer holds up no other") {
  const shop box{broker::apart};
  box.kept();
  const own_connection owner{"broker.db", engine::sqlite};
  owner.run("CREATE TRIGGER closed BEFORE INSERT ON mailroom_destinations WHEN NEW.name LIKE "
            "'closed%' BEGIN SELECT RAISE(ABORT, 'closed today'); END");
  box.own.run("INSERT INTO mailroom_outbox_leases VALUES ('held', 1, 9000000000000000)");
  const texts troubled{"closed1", "closed2", "closed3", "held", "no spaces"};
  for (const auto& destination : troubled)
    box.own.run(insert(destination, "waits"));

  app sender{box.with(quick_poll)};
  const auto payloads = numbered("m", 10);
  for (const auto& payload : payloads) {
    commit(sender, box.orders, {payload});
    eventually(payload + " to leave", [&] { return box.own.count("mailroom_outbox") == 5; });
  }
  CHECK(box.kept() == payloads);
  CHECK_THAT(wait_until(sender, condition::down), Contains("closed today"));

  owner.run("DROP TRIGGER closed");
  box.own.run("DELETE FROM mailroom_outbox_leases WHERE name = 'held'");
  box.own.run("DELETE FROM mailroom_outbox WHERE destination = 'no spaces'");
  box.wait_until_outbox_is_empty();
  CHECK(box.status_of(sender, "closed1").kept == 1);
  wait_until_up(sender);
}

TEST_CASE("any program sends with an INSERT, and so does a trigger") {
  const shop box{EITHER_BROKER, true};
  recorder<message> seen;
  app worker{box.with(quick_poll)};
  worker.listen(box.orders, [&](std::string_view, delivery& got) { seen.add(got.message()); });
  worker.start();
  worker.migrate();

  box.own.run("INSERT INTO mailroom_outbox (destination, payload, message_key, headers, "
              "message_id) VALUES ('" +
              box.orders + R"(', '{"id": 1}', 'ada', '{"region": "eu"}', 'order-1'))");
  const auto send = "INSERT INTO mailroom_outbox (destination, payload) VALUES ('" + box.orders +
                    "', " + by_engine("NEW.note", "convert_to(NEW.note, 'UTF8')", "NEW.note") + ")";
  if (engine_under_test() == engine::postgres)
    box.own.run("CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + send +
                "; RETURN NEW; END $$");
  box.own.run("CREATE TRIGGER told AFTER INSERT ON notes FOR EACH ROW " +
              by_engine("BEGIN " + send + "; END", "EXECUTE FUNCTION tell()", send));
  box.own.run("INSERT INTO notes VALUES ('one'), ('two')");

  const auto all = seen.wait_for_count(3);
  CHECK(payloads_of(all) == texts{R"({"id": 1})", "one", "two"});
  CHECK(all[0].id() == "order-1");
  CHECK(all[0].key() == "ada");
  CHECK(all[0].header("region") == "eu");
  CHECK(all[1].id() != all[2].id());
}

TEST_CASE("a row that was written wrongly becomes a dead letter") {
  const shop box{EITHER_BROKER};
  for (const std::string headers : {"not JSON", R"({"n": 1})", R"({"mailroom-encoding": "zstd"})"})
    box.own.run("INSERT INTO mailroom_outbox (destination, payload, headers) VALUES ('" +
                box.orders + "', 'bad', '" + headers + "')");
  box.own.run(insert(box.orders, std::string(1025, 'x')));
  box.own.run(insert(box.orders, "good"));
  app sweeper{box.with({{"limits.payload", "1KiB"}})};
  sweeper.start();
  box.wait_until_outbox_is_empty();
  CHECK(box.kept() == texts{"good"});
  const auto letters = sweeper.dead_letters(box.orders).list();
  REQUIRE(payloads_of(letters) == texts{"bad", "bad", "bad", std::string(1025, 'x')});
  CHECK_THAT(std::string{letters[0].header(error_header).value()}, Contains("JSON object"));
  CHECK_FALSE(letters[2].header("mailroom-encoding"));
  CHECK_THAT(std::string{letters[3].header(error_header).value()}, Contains("limits.payload"));
}

TEST_CASE("a destination that no sweeper could look up is refused at the INSERT", "[sqlite]") {
  const shop box{broker::database};
  for (const std::string name : {"''", "CAST('orders' AS BLOB)"})
    CHECK_THROWS_WITH(
        box.own.run("INSERT INTO mailroom_outbox (destination, payload) VALUES (" + name + ", '')"),
        Contains("destination"));
}

TEST_CASE("the spool accepts while the broker is down, and a later run forwards it", "[sqlite]") {
  const shop box{broker::down};
  const auto payloads = numbered("m", 20);
  auto sending = box.sandbox::peer({"send"}, spooled);
  sending.open_input = true;
  process doomed{sending};
  for (const auto& payload : payloads)
    doomed.write(payload + "\n");
  doomed.wait_for_line("sent m19");
  doomed.signal(SIGKILL);
  doomed.wait();

  app later{box.with(spooled)};
  CHECK(later.unsent().spool.value().depth == 20);
  later.start();
  box.repair_broker();
  later.send(box.orders, "m20");
  eventually("the spool to empty", [&] { return later.unsent().spool->depth == 0; });
  CHECK(box.kept() == numbered("m", 21));
}

TEST_CASE("the spool and an outbox outlast a server that is their broker", "[server][outage]") {
  const shop box{broker::database};
  app spooling{box.with({{"messaging.spool", "spool.db"}, {"messaging.timeout", "2s"}})};
  app saving{box.with({{"messaging.url", box.database_url}, {"db.url", "sqlite:local.db"}})};
  const auto send = [&](const std::string& number) {
    spooling.send(box.orders, "spool" + number);
    commit(saving, box.orders, {"outbox" + number});
  };
  const auto unsent = [&] {
    return spooling.unsent().spool->depth + saving.unsent().outbox->depth;
  };
  send("0");
  eventually("the first to leave", [&] { return unsent() == 0; });
  server::stop();
  CHECK_NOTHROW(send("1"));
  CHECK_NOTHROW(send("2"));
  CHECK(unsent() == 4);
  server::start();
  eventually("the rest to leave", [&] { return unsent() == 0; });
  for (const auto* from : {"spool", "outbox"})
    CHECK(starting_with(from, box.kept()) == numbered(from, 3));
}

TEST_CASE("killing the actors of the outbox, the spool and the inbox loses nothing") {
  const shop box{broker::apart};
  recorder<> seen;
  auto changes = short_lease;
  changes.insert({{"messaging.spool", "spool.db"}, {"messaging.outbox.sweep", "500ms"}});
  app both{box.with(changes)};
  both.listen(box.orders, {.deduplicate = true}, into(seen));
  both.start();
  texts sent;
  for (const std::string path : {"sweepers/outbox", "sweepers/spool", "sweepers",
                                 "connections/inbox", "connections/spool", "connections"}) {
    for (const auto& payload : numbered(path, 6)) {
      commit(both, box.orders, {sent.emplace_back("outbox " + payload)});
      both.send(box.orders, sent.emplace_back("spool " + payload));
      if (payload.ends_with('2'))
        kill_actor(both, path);
    }
  }
  seen.wait_until([&](const texts& all) { return distinct(all) == sorted(sent); });
  wait_until_up(both);
}

} // namespace
} // namespace mailroom::test
