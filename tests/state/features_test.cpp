// Caches, sessions, limits, quotas, locks, mirrors and events, between two replicas.

#include "state/fleet.hpp"

namespace mailroom::test {
namespace {

using transports::kv_action;

struct product {
  std::string name;
  int price = 0;
};
BOOST_DESCRIBE_STRUCT(product, (), (name, price))

TEST_CASE_METHOD(fleet, "cache: puts, evicts and clears reach the other's copy") {
  const auto here = a.cache<product>("products");
  const auto there = b.cache<product>("products");
  const auto price = [&](int key) { return there.find(key).value_or(product{}).price; };
  CHECK(here.get(1, [] { return product{"tea", 3}; }).name == "tea");
  CHECK(there.get(1, [] { return product{"loaded twice", 0}; }).name == "tea");
  here.put(1, {"tea", 4});
  CHECK(here.find(1)->price == 4);
  eventually("the put", [&] { return price(1) == 4; });
  here.evict(1);
  eventually("the evict", [&] { return price(1) == 0; });
  there.put(2, {"milk", 1});
  CHECK(price(2) == 1);
  a.cache<int>("others").put(2, 9);
  here.clear();
  eventually("the clear", [&] { return price(2) == 0; });
  CHECK(b.cache<int>("others").find(2) == 9);
  CHECK_FALSE(app{with({{"kv.namespace", box.orders + "-2"}})}.cache<int>("others").find(2));
}

TEST_CASE("cache: a hit is served from a bounded copy") {
  fleet both{{{"cache.max-local-size", "16KiB"}}};
  const auto values = both.a.cache<int>("values");
  for (int key = 0; key < 120; ++key)
    values.get(key, [] { return 1; });
  bare_store{both.with()}.clear(both.box.orders + "/cache/values"); // With no push.
  CHECK(values.find(119) == 1);
  int copies = 0;
  for (int key = 0; key < 120; ++key)
    copies += values.find(key).value_or(0);
  CHECK(copies <= 16 * 1024 / 192);
}

TEST_CASE_METHOD(fleet, "cache: on a miss one caller of all replicas loads") {
  std::atomic<int> asking = 0;
  std::atomic<int> loads = 0;
  std::atomic<int> sum = 0;
  in_parallel(8, [&](int thread) {
    const auto values = (thread % 2 == 0 ? a : b).cache<int>("values");
    ++asking;
    sum += values.get("k", [&] {
      eventually("all to ask", [&] { return asking == 8; });
      values.put("a few round trips", 0);
      values.evict("for the others to miss too");
      return 10 + ++loads;
    });
  });
  CHECK(sum == 8 * 11);
}

TEST_CASE_METHOD(fleet, "cache: a slow load does not put back what was evicted") {
  const auto here = a.cache<std::string>("values");
  const auto there = b.cache<std::string>("values");
  const bool clears = GENERATE(false, true);
  CHECK(here.get("k", [&] {
    clears ? there.clear() : there.evict("k");
    return "stale";
  }) == "stale");
  CHECK_FALSE(here.find("k"));
  CHECK(there.get("k", [] { return "fresh"; }) == "fresh");
}

TEST_CASE_METHOD(fleet, "cache: nothing, a throw and a value that does not decode are misses") {
  const auto values = a.cache<product>("values");
  CHECK_FALSE(values.get("k", [] { return std::optional<product>{}; }));
  CHECK_THROWS_AS(values.get("k", []() -> product { throw std::range_error{"no"}; }),
                  std::range_error);
  CHECK_THROWS_WITH(values.get("k", [&] { return values.get("k", [] { return product{}; }); }),
                    Contains("cycle"));
  b.cache<int>("values").put("k", 5);
  CHECK_FALSE(values.find("k"));
  CHECK(values.get("k", [] { return product{"new", 1}; }).name == "new");
  CHECK(b.cache<product>("values").find("k")->name == "new");
}

TEST_CASE_METHOD(fleet, "cache: a wrapped function's arguments are its key") {
  int calls = 0;
  const auto values = a.cache<int>("values");
  const auto count =
      values.wrap([&](const std::string&, std::string_view, int) { return ++calls; });
  CHECK(count("a,", "b", 1) == 1);
  CHECK(count("a", ",b", 1) == 2);
  CHECK(count("a,", "b", 1) == 1);
  values.evict("a,", "b", 1);
  CHECK(count("a,", "b", 1) == 3);
  a.cache<int>("x/y").put("z", 1);
  CHECK_FALSE(a.cache<int>("x").find("y/z"));
}

TEST_CASE("cache: a value and its copies expire") {
  fleet both{{{"cache.ttl", "1h"}, {"cache.brief.ttl", "100ms"}}};
  both.a.cache<int>("lasting").put("k", 1);
  both.a.cache<int>("brief").get("k", [] { return 1; });
  for (auto* replica : {&both.b, &both.a})
    eventually("it to expire", [&] { return !replica->cache<int>("brief").find("k"); });
  CHECK(both.b.cache<int>("lasting").find("k"));
}

TEST_CASE_METHOD(fleet, "sessions: replicas save an attribute each, and rotate") {
  auto first = a.sessions().create();
  first.set("old", "x");
  CHECK(a.sessions().save(first));
  auto second = b.sessions().find(first.id()).value();
  first.set("cart", "tea");
  second.set("theme", "dark");
  second.erase("old");
  CHECK((a.sessions().save(first) && b.sessions().save(second)));
  CHECK(second.attributes() == session::attribute_map{{"cart", "tea"}, {"theme", "dark"}});

  CHECK(b.sessions().rotate(second, "ada"));
  CHECK_FALSE(a.sessions().find(first.id()));
  CHECK_FALSE(a.sessions().rotate(first));
  CHECK(a.sessions().find(second.id())->user() == "ada");
  CHECK(a.sessions().find(second.id())->get("cart") == "tea");
  CHECK_FALSE(app{with({{"application.name", "other"}})}.sessions().find(second.id()));
}

TEST_CASE_METHOD(fleet, "sessions: a save after signing out revives nothing") {
  auto running = a.sessions().create("ada");
  const auto phone = a.sessions().create("ada");
  const auto bob = a.sessions().create("bob");
  const bool everywhere = GENERATE(false, true);
  everywhere ? b.sessions().end_all("ada") : b.sessions().end(running.id());
  const auto again = b.sessions().create("ada");
  running.set("late", "1");
  CHECK_FALSE(a.sessions().save(running));
  CHECK_FALSE(b.sessions().find(running.id()));
  CHECK(b.sessions().find(phone.id()).has_value() == !everywhere);
  CHECK((a.sessions().find(bob.id()) && a.sessions().find(again.id())));
}

TEST_CASE_METHOD(fleet, "sessions: they end when idle, and when old however busy") {
  app brief{with({{"session.absolute-timeout", "200ms"}})};
  const auto busy = brief.sessions().create();
  eventually("it to end", [&] { return !a.sessions().find(busy.id()); });
  CHECK(wall_now() >= busy.ends_at());

  const bare_store store{with()};
  const auto left = [&](const session& of) {
    return store.run({kv_action::read, box.orders + "/session/workers", of.id()}).left;
  };
  app hasty{with({{"session.timeout", "100ms"}})};
  const auto idle = a.sessions().create();
  CHECK((left(idle) > 29min && left(idle) <= 30min));
  hasty.sessions().find(idle.id());
  eventually("it to go idle", [&] { return !left(idle); });
  CHECK_FALSE(a.sessions().find(idle.id()));
}

TEST_CASE_METHOD(fleet, "limits: five attempts are five on any replica") {
  const std::array limiters{a.rate_limiter("logins", {.rate = "5/1h"}),
                            b.rate_limiter("logins", {.rate = "5/1h"})};
  CHECK(limiters[0].check("ada").remaining == 4);
  std::atomic<int> allowed = 1;
  in_parallel(16, [&](int thread) { allowed += limiters.at(thread % 2).check("ada") ? 1 : 0; });
  CHECK(allowed == 5);
  const auto denied = limiters[1].check("ada");
  CHECK((denied.remaining == 0 && denied.limit == 5 && !denied.degraded));
  CHECK((denied.retry_after > 58min && denied.retry_after <= 1h + 1s));
  CHECK(limiters[0].check("bob", 5));
  CHECK_THROWS_AS(limiters[0].check("eve", 6), usage_error);
}

TEST_CASE_METHOD(fleet, "limits: a short window does not wipe a long one of the same name") {
  const auto hourly = a.rate_limiter("api", {.rate = "2/1h"});
  const auto burst = b.rate_limiter("api", {.rate = "1/1ms"});
  CHECK(hourly.check("ada", 2));
  eventually("the short window", [&] { return burst.check("ada").allowed; });
  CHECK_FALSE(hourly.check("ada"));
  CHECK(b.rate_limiter("api", {.rate = "5/1h"}).check("ada").remaining == 2);
}

TEST_CASE_METHOD(fleet, "limits: a key that no rate would count is refused", "[once]") {
  CHECK_THROWS_WITH(a.rate_limiter("api", {.tenant_rate = "1/1h"}).check("acme"),
                    Contains("only tenant_rate"));
}

TEST_CASE_METHOD(fleet, "limits: levels are taken all or nothing") {
  const auto limiter = a.rate_limiter(
      "api",
      {.rate = "2/1h", .tenant_rate = "3/1h", .service_rate = "4/1h", .by = limit_by::api_key});
  const auto check = [&](const char* key, const char* tenant, int cost) {
    return limiter.check({.api_key = key, .tenant = tenant}, cost);
  };
  CHECK(check("k1", "acme", 2));
  CHECK(check("k1", "acme", 1).level == limit_level::client);
  const auto denied = check("k2", "acme", 2);
  CHECK((!denied && denied.level == limit_level::tenant));
  CHECK(check("k2", "zeta", 2));
  CHECK(check("k3", "acme", 1).level == limit_level::service);
  CHECK(check("", "acme", 1).level == limit_level::unidentified);
}

TEST_CASE("limits: clients are told apart, and cannot pose as others", "[once]") {
  fleet both{{{"limiter.trusted-proxies", "10.0.0.0/9, fd00::1"}}};
  const auto limiter = both.a.rate_limiter(
      "api", {.rate = "1/h", .by = limit_by::api_key, .fallback = limit_by::client_ip});
  CHECK(limiter.check(caller{"192.0.2.1"}));
  CHECK_FALSE(limiter.check(caller{"192.0.2.1", "198.51.100.1"}));
  CHECK_FALSE(limiter.check(caller{"::ffff:192.0.2.1"}));
  CHECK_FALSE(limiter.check(caller{"10.1.1.1", "198.51.100.2, 192.0.2.1:443 ,[fd00::1]:80"}));
  CHECK(limiter.check(caller{"10.128.0.1", "192.0.2.1"}));
  CHECK(limiter.check(caller{"10.1.1.1", "192.0.2.1, unknown"}));
  CHECK(limiter.check(caller{"2001:db8::1"}));
  CHECK_FALSE(limiter.check(caller{"2001:DB8::2"}));
  CHECK(limiter.check({.address = "192.0.2.1", .api_key = "192.0.2.1"}));
  CHECK(limiter.check("client-ip:192.0.2.1"));
  CHECK(limiter.stats().fallbacks == 8);
  CHECK(limiter.stats().denied == 4);
}

TEST_CASE_METHOD(fleet, "a listener's rate limits its whole group, at no cost") {
  recorder<int> attempts;
  const auto handle = [&](const std::string&, delivery& current) {
    attempts.add(current.attempt());
  };
  a.send_batch(box.orders, numbered("m", 12));
  const listen_options options{.concurrency = 3, .retry = {.max_attempts = 1}, .rate = "4/1h"};
  const std::array slow{a.listen(box.orders, options, handle),
                        b.listen(box.orders, options, handle)};
  a.start();
  b.start();
  attempts.wait_for_count(4);
  box.wait_for_figures(a, {.ready = 8, .in_flight = 0, .waiting = 0});
  for (const auto& each : slow)
    each.stop();
  CHECK(attempts.items().size() == 4);

  const auto began = steady_now();
  recorder<> seen;
  const auto window = GENERATE(40ms, 200ms); // The first is waited out, with the messages in hand.
  a.listen(box.orders, {.group = "quick", .rate = "4/" + format_duration(window)}, into(seen));
  CHECK(seen.wait_for_count(12) == numbered("m", 12));
  CHECK(steady_now() - began >= 2 * window - 2ms);
  b.listen(box.orders, handle);
  CHECK(attempts.wait_for_count(12) == std::vector<int>(12, 1));
  a.stop();
  b.stop();
}

TEST_CASE_METHOD(fleet, "quotas: reserve, commit and refund") {
  const quota_options options{.limit = 10, .per = quota_period::month, .zone = "Asia/Tokyo"};
  const auto here = a.quota("rows", options);
  const auto there = b.quota("rows", options);
  auto first = here.reserve("acme", 6);
  CHECK_FALSE(there.reserve("acme", 5));
  first.commit(2);
  CHECK_THROWS_AS(first.commit(), usage_error);
  CHECK(there.reserve("acme", 8).usage().remaining == 0); // And refunded, as it is dropped.
  there.reserve("acme", 3).commit();
  CHECK(here.usage("acme").used == 5);
  here.reserve("acme", 1).commit(9);
  CHECK(there.usage("acme").used == 14);
  CHECK(here.usage("zeta").resets_at == cron{"@monthly", "Asia/Tokyo"}.next(wall_now()));
}

TEST_CASE_METHOD(fleet, "revocations hold everywhere, until the token expires") {
  const auto here = a.revocations("tokens");
  const auto there = b.revocations("tokens");
  here.revoke("long", wall_now() + 50ms);
  here.revoke("long", wall_now() + 1h);
  here.revoke("long", wall_now() + 50ms);
  here.revoke("short", wall_now() + 100ms);
  eventually("the entry to go", [&] { return !there.is_revoked("short"); });
  CHECK(there.is_revoked("long"));
  CHECK_FALSE(b.revocations("others").is_revoked("long"));
}

TEST_CASE_METHOD(fleet, "locks: one holder at a time, each with a higher fence") {
  std::vector<std::int64_t> fences; // Guarded by the lock alone.
  std::atomic<int> inside = 0;
  std::atomic<bool> overlapped = false;
  in_parallel(4, [&](int thread) {
    for (int round = 0; round < 5; ++round) {
      const auto held = (thread % 2 == 0 ? a : b).lock("job").try_acquire(deadline).value();
      overlapped = overlapped || ++inside > 1;
      fences.push_back(held.fence());
      --inside;
    }
  });
  CHECK_FALSE(overlapped);
  CHECK(std::ranges::adjacent_find(fences, std::greater_equal{}) == fences.end());
  CHECK_FALSE(a.lock("job").owner());
}

TEST_CASE("locks: a lease is renewed, and its loss is told") {
  fleet both{{{"lock.lease", "1500ms"}}};
  auto held = both.a.lock("job").try_acquire().value();
  CHECK_FALSE(both.b.lock("job").try_acquire(1800ms));
  CHECK(held.held());
  CHECK(both.b.lock("job").owner() == both.a.instance_id());

  bare_store{both.with()}.run({kv_action::write, both.box.orders + "/lock/all", "job"});
  const auto next = both.b.lock("job").try_acquire().value();
  CHECK(wait_for_stop(held.stop_token()));
  CHECK_FALSE(held.held());
  held.release();
  CHECK(both.a.lock("job").owner() == both.b.instance_id());
  CHECK(next.fence() > held.fence());
}

TEST_CASE("mirrors: writes are compared by version, and pushed") {
  fleet both{{{"mirror.refresh", "1h"}}};
  const auto here = both.a.mirror<int>("count");
  const auto there = both.b.mirror<int>("count");
  CHECK_FALSE(there.get().value);
  CHECK(here.compare_and_set(0, 100));
  eventually("the push", [&] { return there.get().value == 100; });
  CHECK_FALSE(there.compare_and_set(0, 5));
  in_parallel(4, [&](int thread) {
    for (int round = 0; round < 5; ++round)
      (thread % 2 == 0 ? here : there).update([](const auto& count) { return *count + 1; });
  });
  eventually("the last push", [&] { return here.get().value == 120 && there.get().version == 21; });
}

TEST_CASE("mirrors: a copy outlives an empty store, and a refresh needs no push") {
  fleet both{{{"mirror.refresh", "20ms"}}};
  const auto space = both.box.orders + "/mirror/";
  const auto keys = both.a.mirror<std::string>("keys");
  keys.compare_and_set(0, "one");
  const bare_store store{both.with()};
  store.clear(space + "keys");
  eventually("it to be put back", [&] {
    return store.run({kv_action::read, space + "keys"}).found.has_value();
  });
  CHECK(keys.get().value == "one");

  const auto other = both.b.mirror<std::string>("other");
  store.run(
      {kv_action::write, space + "other", "", store.run({kv_action::read, space + "keys"}).found});
  eventually("the refresh", [&] { return other.get().value == "one"; });
}

TEST_CASE_METHOD(fleet, "events reach each subscriber once, and in order") {
  recorder<> here;
  recorder<> there;
  recorder<> stopped;
  a.events().subscribe("news", into(here));
  a.events().subscribe("news", [](const std::string&) { throw std::runtime_error{"faulty"}; });
  b.events().subscribe("news", into(there));
  b.events().subscribe("news", into(stopped)).stop();
  b.events().subscribe<product>("products", [&](const product& one) { there.add(one.name); });
  auto expected = numbered("e", 20);
  for (const auto& news : expected)
    CHECK(a.events().publish("news", news));
  there.wait_for_count(20);
  b.events().publish("news", expected.emplace_back("last"));
  CHECK(here.wait_for("last") == expected);
  a.events().publish("products", product{expected.emplace_back("tea"), 3});
  CHECK(there.wait_for("tea") == expected);
  CHECK(stopped.items().empty());
  a.stop();
  b.stop();
}

TEST_CASE_METHOD(fleet, "events: a stopped handler lets go of what it holds", "[once]") {
  const auto held = std::make_shared<event_subscription>();
  const auto stopped = a.events().subscribe("quiet", [held](const std::string&) {});
  stopped.stop();
  CHECK(held.use_count() == 1);
  *held = a.events().subscribe("news", [held](const std::string&) { held->stop(); });
  a.events().publish("news", "stop");
  eventually("one that stops itself", [&] { return held.use_count() == 1; });
}

TEST_CASE_METHOD(fleet, "handles that outlive their app keep to the table of outages") {
  std::optional<app> brief{std::in_place, with()};
  const auto values = brief->cache<int>("values");
  const auto limiter = brief->rate_limiter("calls", {.rate = "5/1h"});
  const auto sessions = brief->sessions();
  const auto events = brief->events();
  const auto job = brief->schedule("job", {.every = 1h}, [] {});
  const auto held = brief->lock("job").try_acquire().value();
  const auto reserved = brief->quota("rows", {.limit = 5}).reserve("acme");
  values.get("k", [] { return 1; });
  brief->start();
  brief.reset();
  CHECK(values.get("k", [] { return 2; }) == 2);
  CHECK(limiter.check("ada").degraded);
  CHECK_THROWS_WITH(sessions.create(), Contains("destroyed"));
  CHECK_FALSE(events.publish("news", "late"));
  CHECK((!held.held() && held.stop_token().stop_requested()));
  job.stop();
}

} // namespace
} // namespace mailroom::test
