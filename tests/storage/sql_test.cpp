// Rows that someone else has damaged or deleted, or that a later release wrote.

#include <csignal>
#include <utility>

#include <sys/resource.h>

#include "storage/store.hpp"

namespace mailroom::test {
namespace {

using transports::outcome;

TEST_CASE_METHOD(own_store, "a damaged chunk becomes dead letters, and holds up nothing", "[sql]") {
  const auto garbage = GENERATE(std::string{"not a record at all"}, std::string(64, '\0'));
  const auto [ordered, priority] = GENERATE(table<bool, int>({{false, 0}, {false, 5}, {true, 0}}));
  recorder seen;
  app app{with()};
  app.declare(orders);
  app.send(orders, "before");
  app.send_batch(
      orders, {outgoing<std::string>{"a", {.priority = priority}}, {"b", {.priority = priority}}});
  app.send(orders, "after");
  sql("UPDATE mailroom_chunks SET records = " + blob(garbage) + " WHERE first_position = 1");
  CHECK(group_of(app).ready == 4);
  CHECK(kept() == texts{"before", "", garbage, "after"});

  app.listen(orders, {.ordered = ordered}, into(seen));
  app.start();
  wait_until_drained(app);
  CHECK(seen.items() == texts{"before", "after"});
  const auto letters = wait_for_letters(app, orders, 2);
  CHECK(sorted(payloads_of(letters)) == texts{"", garbage});
  CHECK_THAT(error_of(letters, garbage), Contains("mailroom_chunks") && Contains("is damaged"));
}

TEST_CASE_METHOD(own_store, "what is whole in a chunk that was cut short is delivered", "[sql]") {
  recorder seen;
  app app{with()};
  app.send_batch(orders, {"one", "two", "three", "four"});
  sql("UPDATE mailroom_chunks SET records = SUBSTR(records, 1, LENGTH(records) - 2)");
  app.listen(orders, into(seen));
  app.start();
  wait_until_drained(app);
  CHECK(seen.items() == texts{"one", "two"});
  CHECK_THAT(payloads_of(wait_for_letters(app, orders, 2)).at(1),
             Contains("three") && Catch::EndsWith("fo"));
}

TEST_CASE_METHOD(own_store, "a chunk with damaged bounds is a dead letter", "[sql]") {
  const std::string first = GENERATE("99", "-4000000000000");
  recorder seen;
  app app{with()};
  app.send_batch(orders, {"one", "two"});
  app.send(orders, "after");
  sql("UPDATE mailroom_chunks SET byte_size = 0, first_position = " + first +
      " WHERE last_position = 1");
  app.listen(orders, into(seen));
  app.start();
  seen.wait_for("after");
  CHECK_THAT(payloads_of(wait_for_letters(app, orders, 1)).at(0),
             Contains("one") && Contains("two"));
}

TEST_CASE_METHOD(own_store, "damaged dead letters can be listed, replayed and purged", "[sql]") {
  app app{with()};
  app.declare(orders);
  for (const auto* payload : {"first", "second", "third"})
    app.send(dead_letters_of(orders), payload);
  sql("UPDATE mailroom_chunks SET records = " + blob("junk") + " WHERE first_position = 1");
  const auto letters = app.dead_letters(orders).list();
  REQUIRE(payloads_of(letters) == texts{"first", "junk", "third"});
  CHECK_THAT(error_of(letters, "junk"), Contains("damaged"));
  CHECK(app.dead_letters(orders).purge({.id = std::string{letters[1].id()}}) == 1);
  CHECK(app.dead_letters(orders).replay() == 2);
  check_dead(app, 0);
}

TEST_CASE_METHOD(own_store, "chunks that were deleted are passed over", "[sql]") {
  recorder seen;
  app app{with(quick_poll)};
  app.send(orders, "taken up");
  const auto broker = link();
  exchange(*broker, 0, {{exchange(*broker, 1).messages.at(0).receipt, outcome::release}});
  app.send(orders, "ahead");
  app.send(orders, "after");
  sql("DELETE FROM mailroom_chunks WHERE last_position < 2");
  app.listen(orders, into(seen));
  app.start();
  wait_until_drained(app);
  CHECK(seen.items() == texts{"after"});
}

TEST_CASE_METHOD(own_store, "the messages of a damaged slice are delivered", "[sql]") {
  const bool ordered = GENERATE(false, true);
  const auto broker = link();
  for (const auto& change : texts{"positions = " + blob("junk"), "messages = 0", "state = 77",
                                  "state = 1", "state = 4", "due_at = 5", "urgency = -9"}) {
    CAPTURE(ordered, change);
    recorder seen;
    app app{with(quick_poll)};
    app.send_batch(orders, interleaved({"k"}, 3));
    std::vector<transports::settlement> released;
    for (const auto& next : exchange(*broker, 3, {}, ordered).messages)
      released.push_back({next.receipt, outcome::release});
    exchange(*broker, 0, released, ordered);
    sql("UPDATE mailroom_slices SET " + change);
    CHECK_NOTHROW(app.status());
    app.listen(orders, {.ordered = ordered}, into(seen));
    app.start();
    seen.wait_for_count(3);
    wait_until_drained(app);
    CHECK(seen.items() == numbered("k", 3));
  }
}

TEST_CASE_METHOD(own_store, "a key goes on after its first slice was deleted", "[sql]") {
  recorder seen;
  app app{with(quick_poll)};
  const auto broker = link();
  for (const auto* payload : {"lost", "behind"}) {
    app.send(orders, payload, {.key = "k"});
    exchange(*broker, 5, {}, true);
  }
  sql("DELETE FROM mailroom_slices WHERE state = 2");
  app.listen(orders, {.ordered = true}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(1) == texts{"behind"});
}

TEST_CASE_METHOD(own_store, "a damaged row of the outbox or the spool is a dead letter", "[sql]") {
  const bool in_spool = GENERATE(false, true);
  const std::string file = in_spool ? "spool.db" : "unused.db";
  app{with()}.migrate();
  app{with({{"messaging.url", "sqlite:" + file}})}.migrate();
  const auto row = [&](const char* packed, const std::string& payload) {
    return "('" + orders + "', " + packed + ", " + payload + ")";
  };
  const auto insert = "INSERT INTO mailroom_outbox (destination, packed, payload) VALUES " +
                      row("1", "'junk'") + "," + row("2", "'later'") + "," + row("0", "'after'");
  in_spool ? run_on_file(file, insert) : sql(insert);

  recorder seen;
  app app{with({{"messaging.spool", in_spool ? file : ""}, {"messaging.db.poll", "20ms"}})};
  app.listen(orders, into(seen));
  app.start();
  CHECK(seen.wait_for_count(1) == texts{"after"});
  const auto letters = wait_for_letters(app, orders, 2);
  CHECK(payloads_of(letters) == texts{"junk", "later"});
  CHECK_THAT(error_of(letters, "junk"), Contains("outbox row"));
}

TEST_CASE_METHOD(own_store, "damaged inbox rows and steps hold up no message", "[sql]") {
  recorder seen;
  app app{with({{"messaging.retry.max-attempts", "1"}})};
  app.listen(orders, {.deduplicate = true}, [&](const std::string& payload, delivery& current) {
    if (payload == "stepped" && current.step("count", [] { return 1; }) == 1)
      throw reject{"once"};
    seen.add(payload);
  });
  app.start();
  app.send(orders, "first", {.id = "id-01"});
  app.send(orders, "stepped");
  wait_until_drained(app);
  sql("UPDATE mailroom_inbox SET entries = " + blob("\x03not\xff\xff entries") +
      "; UPDATE mailroom_steps SET result = " + blob("junk"));
  app.dead_letters(orders).replay();
  for (const auto* payload : {"second", "duplicate"})
    app.send(orders, payload, {.id = "id-02"});
  wait_until_drained(app);
  CHECK(seen.items() == texts{"first", "second"});
  CHECK(payloads_of(wait_for_letters(app, orders, 1)) == texts{"stepped"});
}

TEST_CASE_METHOD(own_store, "damaged shared state fails safe, and works again", "[sql][redis]") {
  const overrides brief{{"lock.lease", "200ms"}, {"limiter.timeout", "30s"}};
  const limit_options limit{.rate = "5/1h"};
  std::string session_id;
  std::int64_t fence = 0;
  {
    app before{with(brief)};
    before.cache<int>("prices").put("tea", 3);
    session_id = before.sessions().create("ada").id();
    before.revocations("tokens").revoke("stolen", wall_now() + 1h);
    before.rate_limiter("api", limit).check("ada");
    before.quota("calls", {.limit = 5}).reserve("ada").commit();
    before.mirror<int>("level").compare_and_set(0, 1);
    fence = before.lock("job").try_acquire().value().fence();
  }
  const std::string junk = "twenty-four bytes of it!"; // As long as a counter.
  if (redis) {
    const std::string write = GENERATE("SET", "RPUSH");
    auto keys = lines_of(redis->cli({"KEYS", "mailroom:1:kv:*"}) + "\n");
    for (const auto& key : texts{keys})
      if (key.ends_with("lock/all}:#"))
        keys.push_back(key.substr(0, key.size() - 1) + "job");
    for (const auto& key : keys) {
      redis->cli({"DEL", key});
      redis->cli({write, key, junk});
    }
  } else {
    sql("UPDATE mailroom_kv SET entries = " + blob(junk));
  }

  app app{with(brief)};
  CHECK(app.revocations("tokens").is_revoked("stolen"));
  CHECK_FALSE(app.sessions().find(session_id));
  CHECK(app.sessions().find(app.sessions().create("ada").id()));
  CHECK(app.cache<int>("prices").get("tea", [] { return 4; }) == 4);
  CHECK_NOTHROW(app.cache<int>("prices").put("tea", 5));
  const auto decision = app.rate_limiter("api", limit).check("ada");
  CHECK((decision.remaining == 4 && !decision.degraded));
  CHECK(app.quota("calls", {.limit = 5}).reserve("ada").usage().used == 1);
  CHECK(app.mirror<int>("level").update([](auto old) { return old.value_or(6) + 1; }).value == 7);
  CHECK(app.lock("job").try_acquire(deadline).value().fence() > fence);
}

TEST_CASE_METHOD(own_store, "what a later release adds is passed over", "[sql]") {
  app{with()}.declare(orders);
  std::string additions = "CREATE TABLE mailroom_additions (id BIGINT)";
  for (const std::string table : {"schema", "destinations", "chunks", "groups", "slices", "outbox",
                                  "outbox_leases", "inbox", "steps", "kv", "pushes"})
    additions += "; ALTER TABLE mailroom_" + table + " ADD COLUMN later BIGINT NOT NULL DEFAULT 7";
  const header_map headers{{"mailroom-later", "kept"}};
  std::string packed{
      message_builder{orders}.build({.id = "1", .payload = "x", .headers = &headers}).packed()};
  packed.insert(8, "\x63\x03new");
  packed[0] = static_cast<char>(packed[0] + 5);
  sql(additions + "; INSERT INTO mailroom_outbox (destination, packed, payload) VALUES ('" +
      orders + "', 1, " + blob(packed) + ")");

  recorder seen;
  app app{with({{"messaging.retry.max-attempts", "2"}, {"messaging.db.poll", "20ms"}})};
  app.listen(orders, {.deduplicate = true}, [&](const message& got, delivery& current) {
    current.step("only", [] {});
    seen.add(std::string{got.packed()});
    throw std::runtime_error{"no"};
  });
  app.start();
  CHECK(wait_for_letters(app, orders, 1).at(0).header("mailroom-later") == "kept");
  CHECK(seen.items() == texts{packed, packed});
  app.cache<int>("prices").put("tea", 3);
  CHECK(app.cache<int>("prices").find("tea") == 3);
}

TEST_CASE_METHOD(own_store, "a version that appears while we run is refused untouched", "[sql]") {
  app app{with(quick_poll)};
  const auto tokens = app.revocations("tokens");
  tokens.revoke("first", wall_now() + 1h);
  app.send(orders, "first");
  app.transaction([](transaction&) {});
  app.status();
  auto broker = link();
  sql("INSERT INTO mailroom_schema (version) VALUES (2)");
  const auto figures =
      "SELECT COUNT(*) FROM mailroom_chunks; SELECT COUNT(*) FROM mailroom_groups; "
      "SELECT COUNT(*) FROM mailroom_kv; SELECT COUNT(*) FROM mailroom_outbox";
  const auto before = sql(figures);

  CHECK_THROWS_WITH(app.send(orders, "refused"),
                    Contains("schema version 2") && Contains("upgrade"));
  CHECK_THROWS_AS(exchange(*std::exchange(broker, {}), 1), needs_repair);
  CHECK_THROWS_AS(app.transaction([&](transaction& work) { work.send(orders, "refused"); }),
                  needs_repair);
  CHECK_THROWS_AS(app.status(), needs_repair);
  CHECK_THROWS_AS(tokens.is_revoked("second"), unavailable);
  CHECK_THROWS_AS(tokens.revoke("second", wall_now() + 1h), unavailable);
  CHECK_THAT(wait_until(app, condition::needs_repair), Contains("schema version 2"));
  CHECK(sql(figures) == before);

  sql("DELETE FROM mailroom_schema WHERE version = 2");
  wait_until_up(app);
  app.send(orders, "second");
  CHECK(kept() == texts{"first", "second"});
}

/// Caps the size of the files that this process writes.
class full_disk {
public:
  explicit full_disk(rlim_t size) : handler_{std::signal(SIGXFSZ, SIG_IGN)} {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit capped{size, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &capped);
  }
  full_disk(const full_disk&) = delete;
  full_disk& operator=(const full_disk&) = delete;
  ~full_disk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }

private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_CASE_METHOD(own_store, "health tells of a full disk until there is room", "[sqlite]") {
  // With no folder for the broker's file, messages stay in the spool.
  const bool spools = GENERATE(false, true);
  const overrides setup{{"messaging.spool", spools ? "spool.db" : ""},
                        {"messaging.url", spools ? "sqlite:later/shop.db" : address},
                        {"messaging.db.poll", "20ms"}};
  // The last link to close would empty the write-ahead log, and so make room.
  const auto file =
      transports::open(with({{"messaging.url", spools ? "sqlite:spool.db" : address}}));
  const auto keeps_open = file->connect(steady_now() + deadline, {});
  app app{with(setup)};
  const auto is_full = [&] {
    return std::ranges::any_of(app.health().components, [](const auto& part) {
      return part.state == condition::needs_repair && part.cause.find("space") != std::string::npos;
    });
  };
  texts confirmed;
  std::string refusal;
  bool stayed_full = true;
  {
    const full_disk disk{1 << 20};
    for (const auto& payload : numbered(std::string(100'000, 'x'), 50)) {
      try {
        app.send(orders, payload);
        confirmed.push_back(payload);
      } catch (const needs_repair& cause) {
        refusal = cause.what();
        break;
      }
    }
    for (int looks = 0; looks < 30; ++looks, std::this_thread::sleep_for(10ms))
      stayed_full = stayed_full && is_full();
  }
  CHECK_THAT(refusal, Contains(spools ? "spool.db" : "shop.db") && Contains("space"));
  CHECK(stayed_full);

  std::filesystem::create_directory("later");
  wait_until_up(app);
  recorder seen;
  app.listen(orders, into(seen));
  app.start();
  wait_for_all(seen, confirmed);
}

TEST_CASE_METHOD(own_store, "the size limit keeps all the newest messages that fit",
                 "[sql][redis]") {
  const auto [large, small, limit] =
      GENERATE(table<int, int, int>({{50'000, 100, 20'000}, {2'000'000, 1500, 400'000}}));
  auto payloads = numbered("m", small);
  payloads.insert(payloads.begin(), std::string(large, 'x'));
  const auto limited = with({{"messaging.retention.max-size", std::to_string(limit)}});
  app{limited}.send_batch(orders, payloads);

  const auto transport = transports::open(limited);
  const auto broker = transport->connect(steady_now() + deadline, {});
  for (auto left = payloads.size(); left > 0;) {
    std::vector<transports::settlement> done;
    for (const auto& next : exchange(*broker, left).messages)
      done.push_back({next.receipt});
    left -= done.size();
    exchange(*broker, 0, done);
  }
  for (int rounds = 0; rounds < 20; ++rounds)
    broker->maintain();
  CHECK(kept().size() == payloads.size() - 1);
}

} // namespace
} // namespace mailroom::test
