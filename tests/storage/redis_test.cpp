// Keys that someone else has written to, a disk that is full, and replicas that fall behind.

#include <csignal>

#include <sys/resource.h>

#include "storage/store.hpp"

namespace mailroom::test {
namespace {

TEST_CASE_METHOD(own_store, "the size limit counts messages, and not Redis's own overhead",
                 "[redis]") {
  const auto limited = with({{"messaging.retention.max-size", "20000"}});
  const auto transport = transports::open(limited);
  const auto broker = transport->connect(steady_now() + deadline, {});
  app app{limited};
  std::size_t sent = 0;
  for (const auto& payload : numbered(std::string(1000, 'x'), 40)) {
    app.send(orders, payload);
    exchange(*broker, 0, {{exchange(*broker, 1).messages.at(0).receipt}});
    for (int rounds = 0; rounds < 3; ++rounds)
      broker->maintain();
    const auto left = kept().size();
    REQUIRE(left >= std::min<std::size_t>(++sent, 18));
    REQUIRE(left < 20);
  }
}

TEST_CASE_METHOD(own_store, "an entry with a bad value in a field of ours is a dead letter",
                 "[redis]") {
  for (const std::string field : {"mailroom-expires-at", "mailroom-due-at", "mailroom-priority"})
    redis->cli({"XADD", orders, "*", "p", field, field, "2031-01-01"});
  redis->cli({"XADD", orders, "*", "p", "after", "mailroom-later", "kept"});
  recorder seen;
  app app{with({{"messaging.retry.max-attempts", "2"}})};
  app.listen(orders, [&](const message& got) {
    seen.add(std::string{got.header("mailroom-later").value_or("")});
    throw std::runtime_error{"no"};
  });
  app.start();
  const auto letters = wait_for_letters(app, orders, 4);
  CHECK(seen.items() == texts{"kept", "kept"});
  CHECK(letters.back().header("mailroom-later") == "kept");
  CHECK_THAT(error_of(letters, "mailroom-expires-at"),
             Contains("mailroom-expires-at") && Contains("2031-01-01"));
}

TEST_CASE_METHOD(own_store, "no damage to the keys beside a stream stalls it, or loses a message",
                 "[redis]") {
  const bool ordered = GENERATE(false, true);
  std::vector<texts> damages{
      {"ZADD", key("waiting:workers"), "1", "junk"},
      {"ZADD", key("ready:workers"), "0", "junk"},
      {"ZADD", key("owed:workers"), "0", "!junk"},
      {"ZADD", key("ends:workers"), "1", "junk"},
      {"ZADD", key("special"), "0", "1junk"},
      {"ZADD", key("sizes"), "9999999999999", "junk"},
      {"HSET", key("group:workers"), "sorted", "junk", "expired", "junk"},
      {"HSET", key("groups"), "workers", "junk"},
      {"HSET", key("retention"), "swept", "junk", "read_from", "junk", "mean", "junk"},
      {"SET", "mailroom:1:{destinations}", "junk"}};
  for (const auto* job : {"history:workers", "leases:workers", "chain:workers", "tails:workers"})
    damages.push_back({"EVAL",
                       "for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do "
                       "redis.call('HSET', KEYS[1], field, 'junk') end",
                       "1", key(job)});
  for (const std::string job :
       {"group", "owed", "history", "ready", "waiting", "chain", "leases", "ends"})
    damages.push_back({"SET", key(job + ":workers"), "junk"});
  damages.push_back({"DEL", key("waiting:workers")});
  for (const auto* job : {"groups", "special", "sizes", "retention"})
    damages.push_back({"SET", key(job), "junk"});

  // Leases that it leaves behind lapse at once.
  const auto transport = transports::open(with({{"messaging.lease", "100ms"}}));
  const auto broker = transport->connect(steady_now() + deadline, {});
  for (const auto& damage : damages) {
    CAPTURE(ordered, damage);
    redis->cli({"FLUSHALL"});
    recorder seen;
    app app{with(quick_poll)};
    app.send_batch(orders, interleaved({"a", "b", "c"}, 2));
    const auto leased = exchange(*broker, 2, {}, ordered).messages;
    exchange(*broker, 0, {{leased.at(0).receipt, transports::outcome::retry, 2, 0, 20ms}}, ordered);
    redis->cli(damage);
    CHECK_NOTHROW(app.status());
    CHECK_NOTHROW(app.dead_letters(orders).list());

    app.listen(orders, {.ordered = ordered}, into(seen));
    app.start();
    wait_for_all(seen, {"a0", "a1", "b0", "b1", "c0", "c1"});
    app.send(orders, "last", {.key = "a", .priority = 1});
    seen.wait_for("last");
  }
}

TEST_CASE_METHOD(own_store, "a repair does not go back past what was finished", "[redis]") {
  recorder seen;
  app app{with(quick_poll)};
  app.listen(orders, into(seen));
  app.start();
  app.send(orders, "finished");
  const auto id = lines_of(redis->cli({"XRANGE", orders, "-", "+"})).at(0);
  redis->await_report({"HGET", key("group:workers"), "done"}, id.substr(0, id.find('-')));
  redis->cli({"SET", key("ready:workers"), "theirs"});
  app.send(orders, "next");
  CHECK(distinct(seen.wait_for("next")) == texts{"finished", "next"});
  CHECK(std::ranges::count(seen.items(), "finished") == 1);
  CHECK(redis->cli({"GET", key("ready:workers/damaged")}) == "theirs");
}

TEST_CASE_METHOD(own_store, "destinations that are gone leave the list, with their keys",
                 "[redis]") {
  app app{with({{"messaging.retention.time", "1ms"}, {"messaging.db.poll", "20ms"}})};
  for (const auto* name : {"deleted", "unread"})
    app.send(name, "x", {.priority = 1});
  app.declare("forgotten");
  app.forget("forgotten", "workers");
  redis->cli({"DEL", "deleted"});
  app.listen(orders, [](std::string_view) {});
  app.start();
  const auto listed = [&] {
    return sorted(lines_of(redis->cli({"SMEMBERS", "mailroom:1:{destinations}"}) + "\n"));
  };
  eventually("the list to shrink", [&] {
    std::this_thread::sleep_for(200ms);
    return listed().size() == 2;
  });
  CHECK(listed() == texts{orders, "unread"});
  CHECK(redis->cli({"KEYS", "*{deleted}*"}).empty());
}

TEST_CASE_METHOD(own_store, "a later format is refused untouched, also while we run", "[redis]") {
  app running{with()};
  const auto tokens = running.revocations("tokens");
  tokens.is_revoked("any");
  running.send(orders, "first");
  redis->cli({"SET", "mailroom:version", "2"});
  app starting{with()};
  CHECK_THAT(refusal_of(starting, orders), Contains("version 2") && Contains("upgrade"));
  std::this_thread::sleep_for(1100ms); // As the release that set it must.
  const auto keys = redis->cli({"DBSIZE"});
  CHECK_THROWS_AS(running.send(orders, "refused"), needs_repair);
  CHECK_THROWS_AS(tokens.revoke("any", wall_now() + 1h), unavailable);
  CHECK(redis->cli({"DBSIZE"}) == keys);

  redis->cli({"SET", "mailroom:version", "1"});
  wait_until_up(running);
  CHECK(kept() == texts{"first"});
}

TEST_CASE("health tells of a Redis with no room, which confirms nothing that it would lose",
          "[redis]") {
  const bool lacks_disk = GENERATE(true, false);
  const scratch data;
  const texts in_data{"dir " + data.path().string()};
  // The server inherits this, and so sees a failed write in place of the signal.
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const instance full{in_data};
  static_cast<void>(std::signal(SIGXFSZ, handler));
  const auto info = full.cli({"INFO", "server"});
  const auto pid = std::stoi(info.substr(info.find("process_id:") + 11));
  const auto leave_room = [&](bool plenty) {
    const rlimit size{plenty ? RLIM_INFINITY : 1 << 20, RLIM_INFINITY};
    if (lacks_disk)
      REQUIRE(::prlimit(pid, RLIMIT_FSIZE, &size, nullptr) == 0);
    else
      full.cli({"CONFIG", "SET", "maxmemory", plenty ? "0" : "1"});
  };

  const sandbox box{full.url()};
  app app{box.with()};
  app.send(box.orders, "fits");
  leave_room(false);
  CHECK_THROWS_WITH(app.send(box.orders, std::string(2 << 20, 'x')),
                    Contains(lacks_disk ? "disk" : "maxmemory"));
  for (int looks = 0; looks < 30; ++looks, std::this_thread::sleep_for(10ms))
    REQUIRE_FALSE(app.health().up());

  leave_room(true);
  wait_until_up(app);
  app.send(box.orders, "room again");
  full.signal(SIGKILL);
  const instance restarted{in_data};
  CHECK(restarted.reports({"XRANGE", box.orders, "-", "+", "COUNT", "1"}, "fits"));
  CHECK(restarted.reports({"XREVRANGE", box.orders, "+", "-", "COUNT", "1"}, "room again"));
}

TEST_CASE_METHOD(own_store, "no send is confirmed that a lagging replica lacks", "[redis]") {
  const std::array<instance, 2> replicas;
  for (const auto& next : replicas)
    attach(next, *redis);
  app patient{with()};
  patient.send(orders, "first");
  replicas[1].signal(SIGSTOP);
  auto waiting = patient.send_async(orders, "waits");
  CHECK(waiting.wait_for(700ms) == std::future_status::timeout);
  replicas[1].signal(SIGCONT);
  waiting.get();
  CHECK(replicas[1].cli({"XLEN", orders}) == "2");
}

} // namespace
} // namespace mailroom::test
