// The table of outages in docs/shared-state.md, and Redis Cluster.

#include "redis/instance.hpp"
#include "servers/proxy.hpp"
#include "state/fleet.hpp"

namespace mailroom::test {
namespace {

/// A third replica, whose network fails.
struct outage_fixture : fleet {
  settings behind_proxy(overrides changes = {}) const {
    changes.insert({{"kv.timeout", "1500ms"}, {"cache.timeout", "1s"}, {"lock.lease", "2s"}});
    return with(server::address{.port = network.port()}.with(changes));
  }

  void recover() {
    network.recover();
    network.cut();
  }

  proxy network;
  app cut_off{behind_proxy()};
};

template <class Call>
void check_fails_in_time(Call call) {
  const auto began = steady_now();
  CHECK_THROWS_AS(call(), unavailable);
  CHECK(steady_now() - began < 4s);
}

TEST_CASE_METHOD(outage_fixture, "outage: limits and quotas decide alone, in time", "[outage]") {
  const auto local = cut_off.rate_limiter("calls", {.rate = "3/1h", .timeout = 50ms});
  const auto strict =
      cut_off.rate_limiter("calls", {.rate = "3/1h", .outage = on_outage::deny, .timeout = 50ms});
  const auto rows = cut_off.quota("rows", {.limit = 10, .per = quota_period::month, .timeout = 1s});
  const auto shared_rows = a.quota("rows", {.limit = 10, .per = quota_period::month});
  rows.reserve("acme", 4).commit();
  eventually("the count", [&] { return !rows.usage("acme").degraded; });
  network.fall_silent();

  const auto began = steady_now();
  const auto first = local.check("ada");
  CHECK(steady_now() - began < 1s); // Well before the link itself gives up.
  CHECK((first && first.degraded));
  int allowed = 1;
  for (int round = 0; round < 200; ++round)
    allowed += local.check("ada") ? 1 : 0;
  CHECK(steady_now() - began < 200 * 50ms / 2); // The others do not wait.
  CHECK(allowed == 3);
  CHECK_FALSE(strict.check("bob"));
  CHECK(local.stats().degraded == 202);

  CHECK_FALSE(rows.reserve("acme", 7));
  rows.reserve("acme", 5).commit(3);
  CHECK_FALSE(
      cut_off.quota("rows", {.limit = 10, .per = quota_period::month, .outage = on_outage::deny})
          .reserve("acme"));
  shared_rows.reserve("acme", 1).commit();
  wait_until(cut_off, condition::down);
  recover();
  eventually("the merge", [&] { return shared_rows.usage("acme").used == 8; });
  eventually("shared counting", [&] { return !local.check("ada", 0).degraded; });
  eventually("both to agree", [&] { return rows.usage("acme").used == 8; });
}

TEST_CASE_METHOD(outage_fixture, "outage: whom the store has denied stays denied", "[outage]") {
  const auto limiter = cut_off.rate_limiter("logins", {.rate = "3/1h"});
  CHECK(a.rate_limiter("logins", {.rate = "3/1h"}).check("ada", 3));
  eventually("the store's word", [&] { return !limiter.check("ada", 0).degraded; });
  CHECK_FALSE(limiter.check("ada"));
  network.fall_silent();
  const auto again = limiter.check("ada");
  CHECK((!again && again.degraded && again.remaining == 0 && again.retry_after > 58min));
  CHECK(limiter.check("bob"));
}

TEST_CASE_METHOD(outage_fixture, "outage: a limit counts on from the store's last word",
                 "[outage]") {
  const auto limiter = cut_off.rate_limiter("logins", {.rate = "5/1h"});
  CHECK(a.rate_limiter("logins", {.rate = "5/1h"}).check("ada", 4));
  eventually("the store's word", [&] { return !limiter.check("ada", 0).degraded; });
  network.fall_silent();
  const auto last = limiter.check("ada");
  CHECK((last && last.degraded && last.remaining == 0 && last.limit == 5));
  CHECK_FALSE(limiter.check("ada"));
}

TEST_CASE_METHOD(outage_fixture, "outage: callers that wait together keep their own deadlines",
                 "[outage]") {
  app patient{behind_proxy({{"kv.timeout", "30s"}})};
  const std::array<duration, 4> timeouts{3s, 200ms, 3s, 1s};
  std::vector<rate_limiter> limiters;
  limiters.reserve(timeouts.size());
  for (const auto timeout : timeouts)
    limiters.push_back(patient.rate_limiter("calls", {.rate = "99/1h", .timeout = timeout}));
  network.fall_silent();
  std::atomic<int> in_time = 0;
  in_parallel(16, [&](int thread) {
    const auto began = steady_now();
    const bool degraded = limiters.at(thread % 4).check("ada").degraded;
    in_time += degraded && steady_now() - began < timeouts.at(thread % 4) + 2s ? 1 : 0;
  });
  CHECK(in_time == 16);
  recover();
}

TEST_CASE_METHOD(outage_fixture, "outage: a listener keeps to its rate alone", "[outage]") {
  recorder<> seen;
  app worker{
      with({{"kv.url", server::address{.port = network.port()}.url()}, {"kv.timeout", "300ms"}})};
  worker.send_batch(box.orders, numbered("m", 5));
  worker.listen(box.orders, {.rate = "2/1h"}, into(seen));
  network.fall_silent();
  worker.start();
  seen.wait_for_count(2);
  box.wait_for_figures(worker, {.ready = 3, .in_flight = 0, .waiting = 0});
  CHECK(seen.items().size() == 2);
}

TEST_CASE_METHOD(outage_fixture, "outage: a slow answer is not counted twice", "[outage]") {
  app patient{behind_proxy({{"kv.timeout", "30s"}})};
  const auto rows =
      patient.quota("rows", {.limit = 10, .per = quota_period::month, .timeout = 100ms});
  network.stall_after(1, 600ms);
  auto reserved = rows.reserve("acme", 4);
  CHECK(reserved.usage().degraded);
  reserved.commit();
  const auto exact = patient.quota("rows", {.limit = 10, .per = quota_period::month});
  eventually("the count", [&] { return exact.usage("acme").used == 4; });
  eventually("the store's count", [&] {
    return a.quota("rows", {.limit = 10, .per = quota_period::month}).usage("acme").used == 4;
  });
}

TEST_CASE_METHOD(outage_fixture, "outage: the other features keep to the table", "[outage]") {
  const auto values = cut_off.cache<int>("values");
  const auto banner = cut_off.mirror<int>("banner");
  auto session = cut_off.sessions().create("ada");
  const auto held = cut_off.lock("job").try_acquire().value();
  recorder<> heard;
  cut_off.events().subscribe("news", into(heard));
  banner.compare_and_set(0, 1);
  values.get("k", [] { return 1; });
  network.fall_silent();
  a.cache<int>("values").put("k", 2);
  a.mirror<int>("banner").compare_and_set(1, 2);

  CHECK(wait_for_stop(held.stop_token()));
  CHECK(a.lock("job").try_acquire(deadline));
  eventually("the copy to be distrusted", [&] { return values.get("k", [] { return 9; }) == 9; });
  CHECK(values.get("k", [] { return 10; }) == 10);
  check_fails_in_time([&] { values.evict("k"); });
  check_fails_in_time([&] { cut_off.sessions().find(session.id()); });
  check_fails_in_time([&] { cut_off.sessions().save(session); });
  check_fails_in_time([&] { cut_off.revocations("tokens").is_revoked("t"); });
  check_fails_in_time([&] { return cut_off.lock("other").try_acquire(deadline); });
  check_fails_in_time([&] { banner.compare_and_set(1, 5); });
  check_fails_in_time([&] { cut_off.mirror<int>("unread").get(); });
  CHECK(banner.get().value == 1);
  CHECK_FALSE(cut_off.events().publish("news", "local"));
  heard.wait_for("local");

  recorder<> ran;
  cut_off.schedule("shared", {.every = 10ms}, [&] { ran.add("shared"); });
  const auto own =
      cut_off.schedule("own", {.every = 10ms, .on_every_replica = true}, [&] { ran.add("own"); });
  cut_off.start();
  CHECK(ran.wait_for_count(5).at(4) == "own");
  own.stop();
  CHECK(distinct(ran.items()) == texts{"own"});

  recover();
  ran.wait_for("shared");
  eventually("the cache", [&] { return values.get("k", [] { return 9; }) == 2; });
  eventually("the mirror", [&] { return banner.get().value == 2; });
  eventually("events", [&] {
    a.events().publish("news", "healed");
    return heard.items().back() == "healed";
  });
  CHECK(cut_off.sessions().find(session.id()));
  cut_off.stop();
}

TEST_CASE_METHOD(fleet, "locks are kept in a database server, if there is one", "[outage][sql]") {
  app split{with({{"kv.url", "memory:"}})};
  const auto held = split.lock("job").try_acquire();
  CHECK(a.lock("job").owner() == split.instance_id());
}

TEST_CASE_METHOD(fleet, "Redis has the keys that the manual says", "[redis]") {
  a.cache<int>("values").put("k", 41);
  CHECK(server::admin("GET mailroom:1:kv:{" + box.orders + "/cache/values}:k") == "41\n");
}

TEST_CASE_METHOD(fleet, "no API key and no long key is stored as it is", "[redis]") {
  const std::string stem(100'000, 'k');
  const auto limiter = a.rate_limiter("calls", {.rate = "1/1h", .by = limit_by::api_key});
  const auto rows = a.quota("rows", {.limit = 1});
  CHECK(limiter.check(caller{.api_key = "hunter2"}));
  CHECK_FALSE(limiter.check(caller{.api_key = "hunter2"}));
  for (const auto* end : {"1", "2"}) {
    CHECK(limiter.check(stem + end));
    CHECK_FALSE(limiter.check(stem + end));
    rows.reserve(stem + end).commit();
  }
  const auto keys = server::admin("KEYS *" + box.orders + "*");
  CHECK(std::ranges::count(keys, '\n') == 5);
  CHECK(keys.size() < 1000);
  CHECK(keys.find("hunter2") == std::string::npos);
}

TEST_CASE_METHOD(fleet, "a Redis that forgets keeps a cache, and no lock or revocation",
                 "[redis]") {
  const instance forgetful{
      {GENERATE("appendonly no", "maxmemory-policy allkeys-lru", "maxmemory-policy volatile-lru")}};
  const auto user = [&](const char* accepts_loss) {
    return app{with({{"kv.url", forgetful.url()}, {"redis.accept-loss", accepts_loss}})};
  };
  CHECK_NOTHROW(user("false").cache<int>("values").put("k", 1));
  CHECK_THROWS_WITH(user("false").lock("job").try_acquire(), Contains("accept-loss"));
  CHECK_THROWS_AS(user("false").revocations("tokens").revoke("t", wall_now() + 1h), needs_repair);
  CHECK(user("true").lock("job").try_acquire());
}

TEST_CASE_METHOD(fleet, "a primary that Sentinel could replace gives no lock alone", "[redis]") {
  const instance primary;
  const instance replica;
  attach(replica, primary);
  const instance sentinel{{"sentinel monitor main 127.0.0.1 " + primary.port + " 1"}, true};
  sentinel.await_report({"SENTINEL", "REPLICAS", "main"}, "master-link-status\nok");
  const instance stranger{{"requirepass other"}};
  replica.cli({"REPLICAOF", "127.0.0.1", stranger.port});
  primary.await_report({"INFO", "replication"}, "connected_slaves:0");
  app holder{with({{"kv.url", sentinel.url() + "?sentinel=main"}})};
  CHECK_THROWS_WITH(holder.lock("job").try_acquire(), Contains("no replica"));
}

TEST_CASE_METHOD(fleet, "beside a remote broker a local file is no default", "[once]") {
  // A broker that is no store. Nothing connects to it.
  transports::register_scheme("remote", [](const url&, const settings& from) {
    return transports::open(parse_url("memory:"), "", from);
  });
  app remote{box.with({{"messaging.url", "remote://broker"}})};
  CHECK_THROWS_WITH(remote.lock("job"), Contains("set mailroom.kv.url"));
  CHECK_THROWS_WITH(remote.rate_limiter("calls", {.rate = "1/s"}), Contains("local file"));
  CHECK_THROWS_AS(remote.schedule("job", {.every = 1s}, [] {}), usage_error);
  app asked{box.with({{"messaging.url", "remote://broker"}, {"kv.url", "db:"}})};
  CHECK(asked.lock("job").try_acquire());
}

TEST_CASE("every feature works on a cluster", "[redis]") {
  const cluster nodes;
  const auto result = run({.args = {MAILROOM_STATE_PROGRAM, "~[once]~[sql]~[redis]~[outage]"},
                           .env = {{"MAILROOM_MESSAGING_URL", nodes.url()}}},
                          20 * deadline);
  INFO(result.out);
  CHECK(result.status == 0);

  fleet both{{{"kv.url", nodes.url()}}};
  const auto limiter = both.a.rate_limiter("moved", {.rate = "9/1h", .service_rate = "9/1h"});
  const auto values = both.a.cache<int>("moved");
  limiter.check("ada", 4);
  values.put("k", 1);
  for (const auto* kind : {"limit", "cache"})
    nodes.migrate("{" + both.box.orders + "/" + kind + "/moved}", [] {});
  CHECK(limiter.check("ada").remaining == 4);
  values.clear();
  CHECK_FALSE(values.find("k"));
}

} // namespace
} // namespace mailroom::test
