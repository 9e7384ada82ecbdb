// Apps that share a broker, and nothing else: pausing them, and seeing them.

#include "conformance/sandbox.hpp"

#include <mailroom/kv.hpp>
#include <mailroom/status_report.hpp>

namespace mailroom::test {
namespace {

template <class Report>
Report report_on(const std::string& destination, const std::vector<Report>& all) {
  const auto found = std::ranges::find(all, destination, &Report::destination);
  return found != all.end() ? *found : Report{};
}

bool obeys_pause(app& member, const std::string& group) {
  return std::ranges::any_of(fleet{member}.self().listeners,
                             [&](const auto& next) { return next.group == group && next.paused; });
}

std::optional<instance_report> instance_seen(app& by, const std::string& id) {
  const auto all = fleet{by}.instances();
  const auto found = std::ranges::find(all, id, &instance_report::id);
  return found != all.end() ? std::optional{*found} : std::nullopt;
}

} // namespace

TEST_CASE_METHOD(sandbox,
                 "fleet: a pause holds for apps that run, and for those that start later") {
  recorder<> held;
  recorder<> others;
  app running{with()};
  running.listen(orders, {.group = "a:b"}, into(held));
  running.start();

  {
    app shell{with({{"application.name", "shell"}, {"kv.namespace", "shell"}})};
    fleet{shell}.pause(orders, "a:b");
  }
  eventually("the pause", [&] { return obeys_pause(running, "a:b"); });
  const auto order = report_on(orders, fleet{running}.paused());
  CHECK(order.group == "a:b");
  CHECK(order.since > wall_now() - 10min);

  app later{with({{"application.name", "later"}})};
  later.declare(orders, {.group = "free"});
  later.send(orders, "tea");
  later.listen(orders, {.group = "a:b"}, into(held));
  const auto free = later.listen(orders, {.group = "free"}, into(others));
  later.start();
  wait_until_handled(free, 1);
  CHECK(obeys_pause(later, "a:b"));
  CHECK(held.items().empty());
  CHECK(running.health().up());

  fleet{later}.resume(orders, "a:b");
  CHECK(held.wait_for_count(1) == texts{"tea"});
  CHECK(report_on(orders, fleet{running}.paused()).group.empty());
  if (many(10) == 10)
    for (const auto& destination : later.status())
      CHECK_THAT(destination.name, !Contains("mailroom.fleet"));
  CHECK_FALSE(std::filesystem::exists("mailroom.db"));
}

TEST_CASE_METHOD(sandbox, "fleet: an app that asks sees the others, until they stop") {
  recorder<> seen;
  app worker{with({{"application.name", "kitchen"}})};
  const auto source = worker.listen(orders, {.group = "cooks", .concurrency = 3}, into(seen));
  worker.schedule("tidy", {.every = 1h, .on_every_replica = true}, [] {});
  worker.start();
  worker.send(orders, "tea");
  wait_until_handled(source, 1);

  app console{with()};
  const auto& id = worker.instance_id();
  eventually("a report", [&] { return instance_seen(console, id).has_value(); });
  const auto report = instance_seen(console, id).value_or(instance_report{});
  const auto own = fleet{worker}.self();
  CHECK(report.application == "kitchen");
  CHECK(report.pid == own.pid);
  CHECK(report.version == own.version);
  CHECK(report.started == own.started);
  CHECK(report.phase == app_phase::running);
  CHECK(report.health.components.size() == own.health.components.size());
  CHECK(report_on(orders, report.senders).sent == 1);
  const auto listening = report_on(orders, report.listeners);
  CHECK(listening.concurrency == 3);
  CHECK(listening.stats.handled == 1);
  CHECK(listening.times.calls == own.listeners.at(0).times.calls);
  CHECK(report.schedules.at(0).timing == "every 1h");
  CHECK(fleet{console}.self().listeners.empty());

  worker.stop();
  eventually("it to go", [&] { return !instance_seen(console, id); });
}

TEST_CASE("fleet: counts outlast their listeners, and names are bounded", "[.in-memory]") {
  const sandbox here{"memory:counts"};
  recorder<> seen;
  app counted{here.with()};
  counted.start();
  for (int life = 1; life <= 3; ++life) {
    const auto source = counted.listen(here.orders, into(seen));
    counted.send(here.orders, "tea");
    wait_until_handled(source, 1);
    source.stop();
    const auto sum = report_on(here.orders, fleet{counted}.self().listeners);
    CHECK(sum.stats.handled == life);
    CHECK(sum.concurrency == 0);
  }

  for (const auto& destination : numbered("made-up-", 1100))
    counted.send(destination, "x");
  const auto senders = fleet{counted}.self().senders;
  CHECK(senders.size() == 1001);
  CHECK(report_on(here.orders, senders).sent == 3);
  CHECK(report_on("(other)", senders).sent == 101);
}

TEST_CASE("fleet: a schedule tells of its last run, its error and its next run", "[.in-memory]") {
  const sandbox here{"memory:schedules"};
  app counted{here.with()};
  counted.schedule("yearly", {.cron = "0 0 0 1 1 *", .zone = "Europe/Zurich"}, [] {});
  counted.schedule("failing", {.every = 20ms}, [] { throw std::runtime_error{"no paper"}; });
  counted.start();
  const auto schedule = [&](std::size_t index) {
    return fleet{counted}.self().schedules.at(index);
  };
  eventually("both", [&] { return schedule(0).next && schedule(1).last_error == "no paper"; });
  CHECK(schedule(0).timing == "0 0 0 1 1 * Europe/Zurich");
  CHECK_FALSE(schedule(0).last);
  const auto failing = schedule(1);
  CHECK((failing.last && failing.next > failing.last));
}

TEST_CASE("fleet: a board that cannot be read stops no app, and resumes none", "[.in-memory]") {
  const sandbox here{"memory:board"};
  const auto store = transports::open(here.with());
  const auto put = [&](const std::string& record) {
    transports::kv_operation writing{.action = transports::kv_action::write,
                                     .space = "mailroom/fleet/all",
                                     .key = "notices",
                                     .value = record};
    store->kv()->open_kv(steady_now() + deadline)->run({&writing, 1});
  };
  put(R"({"version":1,"new":[],"notices":{"other:1":{},"pause:99:x":{},)"
      R"("pause:1:q:g":{"time":5,"stands":true,"by":"x"}}})");
  recorder<> held;
  app paused{here.with()};
  paused.listen("q", {.group = "g"}, into(held));
  paused.start();
  eventually("the pause", [&] { return obeys_pause(paused, "g"); });
  CHECK(fleet{paused}.paused().size() == 1);

  put(GENERATE(as<std::string>{}, R"({"version":2,"notices":{}})", "{"));
  CHECK_THROWS_AS(fleet{paused}.paused(), needs_repair);
  recorder<> seen;
  app later{here.with()};
  const auto source = later.listen("q", {.group = "h"}, into(seen));
  later.start();
  later.send("q", "tea");
  wait_until_handled(source, 1);
  wait_until_idle(source, 1200ms);
  CHECK(held.items().empty());
  CHECK((paused.health().up() && later.health().up()));
}

TEST_CASE("fleet: an app that has opted out is not paused", "[.in-memory]") {
  const sandbox here{"memory:apart"};
  recorder<> seen;
  app apart{here.with({{"fleet.enabled", "false"}})};
  fleet{apart}.pause(here.orders, "workers");
  apart.listen(here.orders, into(seen));
  apart.start();
  apart.send(here.orders, "tea");
  seen.wait_for("tea");
  CHECK(read_status(apart).is_paused(here.orders, "workers"));
}

} // namespace mailroom::test
