// Transactions, their statements, and transactions that are the user's own.

#include "transactions/shop.hpp"

#include <sqlite3.h>

#include <thread>

namespace mailroom::test {
namespace {

TEST_CASE("a commit saves and sends, and a throw does neither") {
  const shop box{EITHER_BROKER};
  recorder<> seen;
  app both{box.with()};
  both.listen(box.orders, [&](const std::string& payload, delivery& current) {
    const auto& got = current.message();
    seen.add(payload + " " + std::string{got.id()} + " " + std::string{got.key()});
  });
  both.start();
  const auto work = [&](transaction& tx, const std::string& name) {
    note(tx, name);
    return tx.send(box.orders, name, {.key = "ada"});
  };
  CHECK_THROWS_WITH(both.transaction([&](transaction& tx) {
    work(tx, "undone");
    throw std::runtime_error{"changed my mind"};
  }),
                    "changed my mind");
  const auto id = both.transaction([&](transaction& tx) { return work(tx, "kept"); });
  CHECK(seen.wait_for_count(1) == texts{"kept " + id + " ada"});
  CHECK(box.notes() == texts{"kept"});
  box.wait_until_outbox_is_empty();
}

TEST_CASE("every send and transaction on the thread joins") {
  const shop box{EITHER_BROKER};
  const bool commits = GENERATE(true, false);
  app sender{box.with()};
  try {
    sender.transaction([&](transaction& tx) {
      sender.send(box.orders, "send");
      sender.send_async(box.orders, "async").get();
      sender.send_batch(box.orders, {"batch"});
      sender.transaction([&](transaction& inner) {
        note(inner, "inner");
        inner.send_batch(box.orders, {"inner"});
      });
      CHECK(tx.query("SELECT note FROM notes").size() == 1);
      CHECK(box.notes().empty());
      if (!commits)
        throw std::domain_error{"no"};
    });
  } catch (const std::domain_error&) {
    CHECK(box.notes().empty());
  }
  sender.stop();
  CHECK(box.kept() == (commits ? texts{"send", "async", "batch", "inner"} : texts{}));
}

TEST_CASE("a send on another thread does not join") {
  const shop box{broker::apart};
  app sender{box.with()};
  CHECK_THROWS(sender.transaction([&](transaction&) {
    std::jthread{[&] { sender.send(box.orders, "outside"); }}.join();
    throw std::runtime_error{"no"};
  }));
  CHECK(box.kept() == texts{"outside"});
}

TEST_CASE("a transaction too large to hold in memory is still whole and in order") {
  const shop box{EITHER_BROKER};
  app sender{box.with()};
  auto payloads = numbered("m", 50);
  for (auto& payload : payloads)
    payload.resize(100'000, '.');
  CHECK_THROWS(sender.transaction([&](transaction& tx) {
    tx.send_batch(box.orders, payloads);
    throw std::runtime_error{"no"};
  }));
  sender.transaction([&](transaction& tx) { tx.send_batch(box.orders, payloads); });
  box.wait_until_outbox_is_empty();
  CHECK((box.kept() == payloads));
}

TEST_CASE("calls that could wait for the transaction's lock are refused, and looking is not") {
  const shop box{broker::database};
  app both{box.with()};
  both.transaction([&](transaction& tx) {
    note(tx, "kept");
    const auto refusal = Contains("inside a transaction");
    CHECK_THROWS_WITH(both.declare(box.orders), refusal);
    CHECK_THROWS_WITH(both.forget(box.orders, "workers"), refusal);
    CHECK_THROWS_WITH(both.listen(box.orders, [](std::string_view) {}), refusal);
    CHECK_THROWS_WITH(both.start(), refusal);
    CHECK_THROWS_WITH(both.stop(), refusal);
    CHECK_THROWS_WITH(both.migrate(), refusal);
    CHECK_THROWS_WITH(both.dead_letters(box.orders).replay(), refusal);
    CHECK_THROWS_WITH(both.dead_letters(box.orders).purge(), refusal);
    CHECK_NOTHROW(both.status());
    CHECK_NOTHROW(both.unsent());
    CHECK(both.dead_letters(box.orders).list().empty());
  });
  CHECK(box.notes() == texts{"kept"});
}

TEST_CASE("a message that could never leave is refused at its send") {
  const shop box{EITHER_BROKER};
  app sender{box.with({{"limits.payload", "1KiB"}})};
  sender.transaction([&](transaction& tx) {
    CHECK_THROWS_AS(tx.send("no spaces", "x"), usage_error);
    CHECK_THROWS_WITH(tx.send(box.orders, std::string(1025, 'x')), Contains("limits.payload"));
    tx.send(box.orders, "fine");
  });
  sender.stop();
  CHECK(box.kept() == texts{"fine"});
}

TEST_CASE("every kind of argument comes back as it went in") {
  const shop box{broker::database};
  box.own.run("CREATE TABLE kinds (whole BIGINT, fraction DOUBLE PRECISION, words TEXT, raw " +
              by_engine("BLOB", "BYTEA", "BLOB") + ", flag BOOLEAN, price DECIMAL(10, 2))" +
              by_engine("", "", " CHARACTER SET utf8mb4"));
  using bytes = std::vector<std::byte>;
  bytes raw;
  for (int value = 0; value < 256; ++value)
    raw.push_back(static_cast<std::byte>(value));
  const auto words = "it's ? \\ \" $1 -- ☕🫖" + std::string(300, 'x');
  constexpr auto least = std::numeric_limits<std::int64_t>::min();
  constexpr auto add = "INSERT INTO kinds VALUES (?, ?, ?, ?, ?, ?)";

  app{box.with()}.transaction([&](transaction& tx) {
    CHECK(tx.execute(add, least, 0.1 + 0.2, words, raw, true, 12) == 1);
    tx.execute(add, std::optional{7U}, 1e300, std::string_view{}, bytes{}, false, 1.25F);
    tx.execute(add, 8, nullptr, std::optional<std::string>{}, std::nullopt, nullptr, nullptr);
    const auto all = tx.query("SELECT * FROM kinds WHERE whole < ? ORDER BY whole LIMIT ?", 9, 5);
    REQUIRE(all.size() == 3);
    CHECK(all[0].get<std::int64_t>("whole") == least);
    CHECK(all[0].get<double>(1) == 0.1 + 0.2);
    CHECK(all[0].get<std::string>("words") == words);
    CHECK((all[0].get<bytes>("raw") == raw));
    CHECK(all[0].get<bool>("flag"));
    CHECK(all[0].get<int>("price") == 12);
    CHECK(all[1].get<double>(1) == 1e300);
    CHECK(all[1].get<std::optional<std::string>>("words") == "");
    CHECK(all[1].get<bytes>("raw").empty());
    CHECK_FALSE(all[1].get<bool>("flag"));
    CHECK(all[1].get<float>("price") == 1.25F);
    for (std::size_t column = 1; column < 6; ++column)
      CHECK_FALSE(all[2].get<std::optional<std::string>>(column));

    CHECK_THROWS_WITH(all[0].get<int>("whole"), Contains("out of range"));
    CHECK_THROWS_WITH(all[0].get<int>("words"), Contains("integer"));
    CHECK_THROWS_WITH(all[1].get<int>("price"), Contains("integer"));
    CHECK_THROWS_WITH(all[2].get<int>("flag"), Contains("NULL"));
    CHECK_THROWS_WITH(all[0].get<int>("absent"), Contains("whole, fraction"));
    CHECK_THROWS_AS(all[0].get<int>(6), database_error);

    CHECK(tx.execute("UPDATE kinds SET whole = whole WHERE whole > ?;", 0) == 2);
    CHECK(tx.execute("SELECT * FROM kinds") == 0);
    CHECK(tx.query("DELETE FROM kinds WHERE whole = 1").empty());
    CHECK(tx.query("SELECT SUM(whole) FROM kinds WHERE whole > 0").at(0).get<int>(0) == 15);
  });
}

TEST_CASE("a ? in quotes or a comment is no parameter") {
  const shop box{broker::database};
  app{box.with()}.transaction([&](transaction& tx) {
    const auto found = tx.query("SELECT 'a''?' AS \"b?\", /* ? ' */ ? -- ? '\n, ?", "x", 2).at(0);
    CHECK(found.get<std::string>("b?") == "a'?");
    CHECK(found.get<std::string>(1) == "x");
    CHECK(found.get<int>(2) == 2);
    if (engine_under_test() != engine::postgres)
      return;
    const auto more = tx.query(R"(SELECT E'\'?', $a$?$a$, '{"k": 1}'::jsonb ?? ?, ?::int)", "k", 3);
    CHECK(more.at(0).get<std::string>(0) + more[0].get<std::string>(1) == "'??");
    CHECK(more[0].get<bool>(2));
  });
}

TEST_CASE("a refused statement gives the engine's words, and rolls back even if it is caught") {
  const shop box{EITHER_BROKER};
  app sender{box.with()};
  const std::map<std::string, std::string> mistakes{
      {"INSERT INTO notes VALUES ('a')",
       by_engine("UNIQUE constraint", "duplicate key", "Duplicate entry")},
      {"SELECT * FROM absent", "absent"},
      {"SELEC 1", "syntax"},
      {"SELECT ?", "1 parameters"},
      {"DELETE FROM notes; DELETE FROM notes", by_engine("one statement", "multiple", "syntax")},
      {"", ""},
  };
  for (const auto& mistake : mistakes) {
    CAPTURE(mistake.first);
    const auto work = [&](transaction& tx) {
      note(tx, "a");
      tx.send(box.orders, "never");
      CHECK_THROWS_AS(tx.execute(mistake.first), database_error);
      CHECK_THROWS_AS(tx.send(box.orders, "never"), database_error);
    };
    CHECK_THROWS_WITH(sender.transaction(work), Contains(mistake.second));
  }
  const auto swallow_inner = [&](transaction& tx) {
    tx.send(box.orders, "never");
    CHECK_THROWS(sender.transaction([](transaction&) { throw std::runtime_error{"inner"}; }));
  };
  CHECK_THROWS_WITH(sender.transaction(swallow_inner), "inner");
  sender.stop();
  CHECK(box.notes().empty());
  CHECK(box.kept().empty());
}

TEST_CASE("other code shares the transaction through the native handle, and may not end it") {
  const shop box{EITHER_BROKER};
  app sender{box.with()};
  const auto work = [&](transaction& tx) {
    note(tx, "a");
    CHECK(run_natively(tx.native_handle(), "SELECT note FROM notes") == texts{"a"});
    tx.send(box.orders, "sent");
    run_natively(tx.native_handle(), "INSERT INTO notes VALUES ('b')");
    CHECK(tx.query("SELECT note FROM notes").size() == 2);
  };
  const auto undone = [&](transaction& tx) {
    work(tx);
    run_natively(tx.native_handle(), "ROLLBACK");
  };
  CHECK_THROWS_AS(sender.transaction(undone), database_error);
  sender.transaction(work);
  sender.stop();
  CHECK(box.notes() == texts{"a", "b"});
  CHECK(box.kept() == texts{"sent"});
}

TEST_CASE("a statement that other code keeps does not keep the write lock", "[sqlite]") {
  const shop box{broker::database};
  app sender{box.with({{"messaging.timeout", "2s"}})};
  sqlite3_stmt* kept = nullptr;
  CHECK_THROWS(sender.transaction([&](transaction& tx) {
    sqlite3_prepare_v2(tx.native_handle(), "SELECT 1", -1, &kept, nullptr);
    tx.execute("SELEC");
  }));
  CHECK_NOTHROW(sender.send(box.orders, "next"));
  sqlite3_finalize(kept);
}

TEST_CASE("an adopted connection sends if its owner commits") {
  const shop box{EITHER_BROKER, true};
  app sender{box.with(quick_poll)};
  CHECK_THROWS_WITH(sender.adopt(box.own.handle()), Contains("not inside"));
  for (const std::string end : {"ROLLBACK", "COMMIT"}) {
    box.own.run("BEGIN");
    box.own.run("INSERT INTO notes VALUES ('" + end + "')");
    CHECK(box.notes() == texts{end});
    auto adopted = sender.adopt(box.own.handle());
    adopted.send(box.orders, end, {.key = "ada"});
    adopted.send_batch(box.orders, {std::string{"a\0\xff", 3}, std::string{}});
    CHECK_THROWS_AS(adopted.send("no spaces", "x"), usage_error);
    box.own.run(end);
    CHECK_THROWS_WITH(adopted.send(box.orders, "late"), Contains("not inside"));
  }
  box.wait_until_outbox_is_empty();
  CHECK(box.kept() == texts{"COMMIT", {"a\0\xff", 3}, ""});
}

TEST_CASE("a connection to something else is not adopted") {
  const shop box{broker::database};
  app sender{box.with()};
  const own_connection other{"other.db", engine::sqlite};
  other.run("BEGIN");
  CHECK_THROWS_WITH(sender.adopt(other.handle()),
                    Contains(by_engine("other.db", "engine", "engine")));
  CHECK_THROWS_AS(sender.adopt(static_cast<pg_conn*>(nullptr)), usage_error);
}

TEST_CASE("adopting takes no snapshot, which another's commit would make unwritable", "[sqlite]") {
  const shop box{broker::database};
  app sender{box.with()};
  box.own.run("BEGIN");
  auto adopted = sender.adopt(box.own.handle());
  std::jthread{[&] { sender.send(box.orders, "between"); }}.join();
  adopted.send(box.orders, "adopted");
  box.own.run("COMMIT");
  sender.stop();
  CHECK(box.kept() == texts{"between", "adopted"});
}

TEST_CASE("another program's checkpoint is kept out while mailroom writes", "[sqlite]") {
  const shop box{broker::database};
  app sender{box.with()};
  sender.send(box.orders, "first");
  const auto checkpoint_is_busy = [&] {
    return box.own.run("PRAGMA wal_checkpoint(PASSIVE)") == texts{"1"};
  };
  sender.transaction([&](transaction&) { CHECK(checkpoint_is_busy()); });
  CHECK_FALSE(checkpoint_is_busy());
  CHECK_THROWS(sender.transaction([](transaction&) { throw std::runtime_error{"no"}; }));
  CHECK_FALSE(checkpoint_is_busy());

  const std::string large(1 << 19, 'x');
  for (int count = 0; count < 40; ++count)
    sender.transaction([&](transaction& tx) { tx.send(box.orders, large); });
  CHECK(std::filesystem::file_size("shop.db-wal") < 20 * large.size());
}

} // namespace
} // namespace mailroom::test
