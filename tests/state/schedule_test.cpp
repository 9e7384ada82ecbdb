// Cron, schedules, settings and the self-check.

#include "state/fleet.hpp"

namespace mailroom::test {
namespace {

using namespace std::chrono;
using transports::kv_action;

/// Less their year, from midnight UTC.
std::string firings(const char* expression, year_month_day from, int count, const char* zone = "") {
  const cron rules{expression, zone};
  std::string all;
  for (timestamp time = sys_days{from}; count > 0; --count)
    all += (all.empty() ? "" : " ") + rules.format(time = rules.next(time)).substr(5);
  return all;
}

TEST_CASE("cron: fields as Spring reads six, and Unix five", "[once]") {
  const auto [expression, expected] = GENERATE(table<const char*, const char*>({
      {"*/20 * * * * *", "01-01T00:00:20Z 01-01T00:00:40Z"},
      {" 5/30  9-17/8 * * * ", "01-01T09:05:00Z 01-01T09:35:00Z"},
      {"0 0 0 ? * 0", "01-03T00:00:00Z 01-10T00:00:00Z"},
      {"0 0 0 * * 7", "01-03T00:00:00Z 01-10T00:00:00Z"},
      {"0 0 0 * * sun-mon", "01-03T00:00:00Z 01-04T00:00:00Z"},
      {"0 0 0 * * SAT-SUN", "01-02T00:00:00Z 01-03T00:00:00Z"},
      {"0 0 0 * * MON,*/4", "01-04T00:00:00Z 01-08T00:00:00Z"},
      {"0 0 0 13 * FRI", "08-13T00:00:00Z 10-13T00:00:00Z"},
      {"0 0 13 * FRI", "01-08T00:00:00Z 01-13T00:00:00Z"},
      {"0 0 0 L * *", "01-31T00:00:00Z 02-28T00:00:00Z"},
      {"0 0 0 L-3 * *", "01-28T00:00:00Z 02-25T00:00:00Z"},
      {"0 0 0 1W MAY,AUG *", "05-03T00:00:00Z 08-02T00:00:00Z"},
      {"0 0 0 16W * *", "01-15T00:00:00Z 02-16T00:00:00Z"},
      {"0 0 0 LW * *", "01-29T00:00:00Z 02-26T00:00:00Z"},
      {"0 0 0 * * THUL", "01-28T00:00:00Z 02-25T00:00:00Z"},
      {"0 0 0 ? * 5#2", "01-08T00:00:00Z 02-12T00:00:00Z"},
      {"0 0 0 29 2 *", "02-29T00:00:00Z 02-29T00:00:00Z"},
      {"@hourly", "01-01T01:00:00Z 01-01T02:00:00Z"},
      {"@midnight", "01-02T00:00:00Z 01-03T00:00:00Z"},
      {"@Weekly", "01-03T00:00:00Z 01-10T00:00:00Z"},
      {"@annually", "01-01T00:00:00Z 01-01T00:00:00Z"},
  }));
  CAPTURE(expression);
  CHECK(firings(expression, 2027y / 1 / 1, 2) == expected);
}

TEST_CASE("cron: a daily time fires once on the nights the clocks change", "[once]") {
  constexpr auto paris = "Europe/Paris";
  CHECK(firings("30 2 * * *", 2027y / 3 / 27, 3, paris) ==
        "03-27T02:30:00+01:00 03-28T03:00:00+02:00 03-29T02:30:00+02:00");
  CHECK(firings("0,30 2,3 * * *", 2027y / 3 / 28, 2, paris) ==
        "03-28T03:00:00+02:00 03-28T03:30:00+02:00");
  CHECK(firings("30 2 * * *", 2027y / 10 / 31, 2, paris) ==
        "10-31T02:30:00+02:00 11-01T02:30:00+01:00");
  const timestamp between = sys_days{2027y / 10 / 31} + 70min;
  CHECK(cron("30 2 * * *", paris).next(between) > between + 23h);
  CHECK(firings("@daily", 2027y / 9 / 5, 2, "America/Santiago") ==
        "09-05T01:00:00-03:00 09-06T00:00:00-03:00");

  // What fires every hour keeps its pace.
  CHECK(firings("30 * * * *", 2027y / 3 / 28, 2, paris) ==
        "03-28T01:30:00+01:00 03-28T03:30:00+02:00");
  CHECK(firings("30 * * * *", 2027y / 10 / 31, 3, paris) ==
        "10-31T02:30:00+02:00 10-31T02:30:00+01:00 10-31T03:30:00+01:00");
}

TEST_CASE_METHOD(fleet, "bad options are refused, with the field named", "[once]") {
  for (const auto& [expression, cause] :
       std::map<std::string, std::string>{{"60 * * * * *", "second field"},
                                          {"*/0 * * * *", "minute field"},
                                          {"0 5-2 * * *", "hour field"},
                                          {"0 0 32 * *", "day-of-month field"},
                                          {"0 0 * JANUARY *", "month field"},
                                          {"0 0 * * 1#6", "day-of-week field"},
                                          {"1, * * * *", "minute field"},
                                          {"0 0 30 2 *", "never meet"},
                                          {"* * *", "3 fields"}})
    CHECK_THROWS_WITH(a.schedule("s", {.cron = expression}, [] {}), Contains(cause));
  for (const auto* zone : {"Mars/Olympus", "../UTC", "localtime", "Europe"})
    CHECK_THROWS_WITH(a.schedule("s", {.cron = "@daily", .zone = zone}, [] {}), Contains("zone"));
  CHECK_THROWS_WITH(a.schedule("s", {.every = 1s, .delay = 1s}, [] {}), Contains("exactly one"));
  CHECK_THROWS_WITH(a.schedule("s", {.every = 0s}, [] {}), Contains("every must"));
  a.schedule("s", {.every = 1s}, [] {});
  CHECK_THROWS_WITH(a.schedule("s", {.every = 1s}, [] {}), Contains("has a schedule named s"));
  for (const auto* rate : {"5", "0/1m", "-1/1m", "5/60", "5/", "5/0s", "5/soon", "1.5/1s"}) {
    CHECK_THROWS_WITH(a.rate_limiter("r", {.tenant_rate = rate}), Contains("r: tenant_rate: "));
    CHECK_THROWS_WITH(a.listen("q", {.rate = rate}, [](const std::string&) {}), Contains("rate: "));
  }
  CHECK_THROWS_WITH(a.quota("q", {}), Contains("limit must"));
  CHECK_THROWS_AS(a.cache<int>(""), usage_error);
  CHECK_THROWS_WITH(app{with({{"limits.payload", "1KiB"}})}.cache<std::string>("c").put(
                        "k", std::string(2000, 'x')),
                    Contains("mailroom.limits.payload"));
  CHECK_THROWS_WITH(
      app{with({{"limiter.trusted-proxies", "10.0.0.0/33"}})}.rate_limiter("r", {.rate = "1/s"}),
      Contains("trusted-proxies"));
}

struct scheduled_fleet : fleet {
  ~scheduled_fleet() {
    a.stop();
    b.stop();
  }

  auto note() {
    return [this](const firing& due) { fired.add(due.time.time_since_epoch().count()); };
  }

  void set_last_firing(timestamp time) const {
    bare_store{with()}.run({kv_action::write, box.orders + "/schedule/job", "last",
                            std::to_string(time.time_since_epoch().count())});
  }

  recorder<std::int64_t> fired;
};

TEST_CASE_METHOD(scheduled_fleet, "each firing runs once across replicas") {
  const schedule_options options{.every = 30ms, .missed = missed_firings::run_all};
  const auto first = a.schedule("job", options, note());
  a.start();
  b.start();
  b.schedule("job", options, note());
  fired.wait_for_count(8);
  first.stop();
  const auto times = fired.wait_for_count(fired.items().size() + 4);
  for (std::size_t index = 1; index < times.size(); ++index)
    CHECK(times[index] - times[index - 1] == 30);
}

TEST_CASE_METHOD(scheduled_fleet, "a paused leader is told, and repeats no firing") {
  gate woken;
  recorder<bool> told;
  app leader{with({{"lock.lease", "600ms"}})};
  leader.schedule("job", {.every = 30ms}, [&, record = note()](const firing& due) {
    record(due);
    if (!told.items().empty())
      return;
    woken.wait();
    told.add(wait_for_stop(due.stop_token));
  });
  leader.start();
  fired.wait_for_count(1);
  const auto peer = b.schedule("job", {.every = 30ms}, note());
  b.start();
  // As when its lease runs out.
  bare_store{with()}.run({kv_action::write, box.orders + "/schedule/job", "running"});
  fired.wait_for_count(4);
  peer.stop();
  woken.open();
  CHECK(told.wait_for_count(1).front());
  const auto times = fired.wait_for_count(fired.items().size() + 2);
  CHECK(std::ranges::adjacent_find(times, std::greater_equal{}) == times.end());
}

TEST_CASE_METHOD(scheduled_fleet, "a replica whose clock is behind repeats no firing") {
  const auto by_peer = wall_now() + 300ms;
  set_last_firing(by_peer);
  a.schedule("job", {.every = 20ms, .missed = missed_firings::run_all}, note());
  a.start();
  CHECK(fired.wait_for_count(1).front() == (by_peer + 20ms).time_since_epoch().count());
}

TEST_CASE_METHOD(scheduled_fleet, "missed firings follow the policy") {
  const auto [policy, hours_on] =
      GENERATE(table<missed_firings, std::vector<int>>({{missed_firings::run_latest, {3}},
                                                        {missed_firings::run_all, {1, 2, 3}},
                                                        {missed_firings::skip, {4}}}));
  const auto last = wall_now() - 4h + (policy == missed_firings::skip ? 500ms : 30min);
  set_last_firing(last);
  a.schedule("job", {.every = 1h, .missed = policy, .tolerance = 1min}, note());
  a.start();
  std::vector<int> seen;
  for (const auto time : fired.wait_for_count(hours_on.size()))
    seen.push_back(static_cast<int>((timestamp{milliseconds{time}} - last) / 1h));
  CHECK(seen == hours_on);
}

TEST_CASE_METHOD(scheduled_fleet, "after years away, cron runs its latest firing") {
  const auto began = wall_now();
  set_last_firing(began - 5 * 365 * 24h);
  a.schedule("job", {.cron = "* * * * * *"}, note());
  a.start();
  const timestamp time{milliseconds{fired.wait_for_count(1).front()}};
  CHECK((time > began - 1s && time == floor<seconds>(time)));
}

TEST_CASE_METHOD(scheduled_fleet, "a delay counts from the end of a run, on any replica") {
  recorder<std::int64_t> marks; // Each run's start, then its end.
  for (auto* replica : {&a, &b}) {
    replica->schedule("job", {.delay = 40ms}, [&] {
      marks.add(wall_now().time_since_epoch().count());
      std::this_thread::sleep_for(50ms);
      marks.add(wall_now().time_since_epoch().count());
      throw std::runtime_error{"a failed run stops nothing"};
    });
    replica->start();
  }
  const auto times = marks.wait_for_count(8);
  a.stop();
  b.stop();
  for (std::size_t index = 2; index < times.size(); index += 2)
    CHECK(times[index] - times[index - 1] >= 38);
}

TEST_CASE_METHOD(fleet, "a schedule can run on every replica, and stop itself", "[once]") {
  recorder<> seen;
  std::array<schedule, 2> handles;
  for (auto* replica : {&a, &b}) {
    auto& own = handles.at(replica == &a ? 0 : 1);
    own = replica->schedule("job", {.every = 5ms, .on_every_replica = true}, [&, replica] {
      own.stop();
      seen.add(replica->instance_id());
    });
    replica->start();
  }
  seen.wait_for_count(2);
  recorder<int> ticks;
  a.schedule("job", {.every = 5ms}, [&] { ticks.add(1); });
  ticks.wait_for_count(5);
  a.stop();
  CHECK(sorted(seen.items()) == distinct({a.instance_id(), b.instance_id()}));
}

TEST_CASE_METHOD(fleet, "a shutdown waits for a run, and fires its stop token", "[once]") {
  recorder<> seen;
  app brief{with({{"shutdown.timeout", "1s"}})};
  brief.schedule("job", {.every = 1ms}, [&](const firing& due) {
    seen.add("began");
    seen.add(wait_for_stop(due.stop_token) ? "told" : "not told");
  });
  brief.start();
  seen.wait_for("began");
  brief.stop();
  CHECK(seen.wait_for_count(2) == texts{"began", "told"});
}

TEST_CASE_METHOD(fleet, "the self-check covers the features in use", "[once]") {
  const auto start = [&](const overrides& changes) {
    app replica{with(changes)};
    replica.sessions();
    replica.start();
    return replica.health().up();
  };
  const std::string check = "cluster.shared-state-check.";
  CHECK_THROWS_WITH(start({{"cluster.replicas", "3"}}),
                    Contains("mailroom.kv.url") && Contains("stranger"));
  CHECK(
      start({{"cluster.replicas", "3"}, {check + "mode", "off"}, {check + "fail-health", "true"}}));
  CHECK(start({{"cluster.replicas", "3"}, {check + "mode", "warn"}}));

  for (const auto* name : {"KUBERNETES_SERVICE_HOST", "POD_NAME"})
    ::unsetenv(name);
  ::setenv("HOSTNAME", "web-1", 0);
  CHECK(start({{check + "mode", "fail"}}));
  ::setenv("POD_NAME", "web-1", 1);
  CHECK(start({}));
  CHECK_FALSE(start({{check + "fail-health", "true"}}));
  CHECK_THROWS_WITH(start({{check + "mode", "fail"}}), Contains("POD_NAME"));
  CHECK(start({{check + "mode", "fail"}, {"cluster.replicas", "1"}}));
  ::unsetenv("POD_NAME");

  app unused{with({{"cluster.replicas", "3"}})};
  unused.start();
  CHECK(std::ranges::none_of(unused.health().components, [](const component& part) {
    return part.path.starts_with("state") || part.path.starts_with("connections/kv");
  }));
  CHECK_THROWS_WITH(unused.lock("late"), Contains("every replica can hold it"));
}

TEST_CASE_METHOD(fleet, "settings of Spring and Codename One are read", "[once]") {
  const auto store = [](std::initializer_list<settings::assignment> given) {
    return settings{given}.address("mailroom.kv.url");
  };
  const std::string spring = "spring.data.redis.";
  CHECK(store({}).redacted == "sqlite:mailroom.db");
  CHECK(store({{"mailroom.messaging.url", "redis://a"}}).redacted == "redis://a");
  CHECK(store({{spring + "host", "b"},
               {spring + "port", "7"},
               {spring + "database", "2"},
               {spring + "ssl.enabled", "true"}})
            .redacted == "rediss://b:7/2");
  CHECK(store({{spring + "password", "p@/x"}}).password == "p@/x");
  CHECK(store({{spring + "url", "redis://secret@c"}, {spring + "host", "b"}}).password == "secret");
  CHECK(store({{spring + "cluster.nodes", "a:1, b:2"}}).redacted == "redis://a:1,b:2");
  CHECK(store({{spring + "sentinel.master", "m"}, {spring + "sentinel.nodes", "a:1"}}).redacted ==
        "redis://a:1?sentinel=m");

  const settings given{{"mailroom.messaging.url", "memory:"},
                       {"cn1.kv.url", "memory:aliases"},
                       {"spring.cache.redis.time-to-live", "1h"},
                       {"cn1.cache.own.ttl", "7200"},
                       {"cn1.session.cookie", "SID"},
                       {"cn1.session.same-site", "strict"},
                       {"cn1.session.secure", "auto"},
                       {"cn1.session.timeout", "60"}};
  app aliased{given};
  const bare_store bare{given};
  for (const auto& [name, life] : {std::pair{"own", 2h}, {"shared", 1h}}) {
    aliased.cache<int>(name).put("k", 1);
    CHECK(ceil<hours>(*bare.run({kv_action::read, std::string{"/cache/"} + name, "k"}).left) ==
          life);
  }
  CHECK(given.time("mailroom.session.timeout") == 1min);
  const auto made = aliased.sessions().create();
  CHECK(aliased.sessions().cookie(made, false) ==
        "SID=" + made.id() + "; Path=/; HttpOnly; SameSite=Strict");
  CHECK(aliased.sessions().id_in("XSID=1; SID=bad;SID=\"" + made.id() + "\"; a=b") == made.id());
  CHECK(a.sessions().expired_cookie(false) ==
        "mailroom_session=; Path=/; HttpOnly; Secure; SameSite=Lax; Max-Age=0");
}

} // namespace
} // namespace mailroom::test
