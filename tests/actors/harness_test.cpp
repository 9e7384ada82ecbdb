// <mailroom/testing.hpp>, as users would test their handlers with it. Nothing here waits.

#include <catch2/catch.hpp>

#include <mailroom/fleet.hpp>
#include <mailroom/testing.hpp>

namespace mailroom::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using texts = std::vector<std::string>;

struct bench : testing::harness {
  bench() : harness{{{"mailroom.log.level", "off"}}} {}
};

TEST_CASE_METHOD(bench, "a delivery runs every handler that it leads to") {
  app().listen("count", {.concurrency = 3}, [&](int left) {
    if (left > 0)
      std::ignore = app().send_async("count", left - 1);
    else
      app().transaction([](transaction& tx) { tx.send("counted", "zero"); });
  });
  app().listen("counted", {.deduplicate = true},
               [&](const std::string& text) { app().send("told", text, {.key = "k"}); });
  for (std::size_t round = 1; round <= 20; ++round) {
    deliver("count", 10);
    REQUIRE(app().status().back().kept == round);
  }
  CHECK(sent("told") == texts(20, "zero"));
  CHECK(sent<int>("count").size() == 220);
  CHECK(sent<message>("told")[0].key() == "k");
  CHECK(sent("nowhere").empty());
}

TEST_CASE_METHOD(bench, "an ended group is counted until it is forgotten") {
  const auto visitor = app().listen("visited", {.group = "g"}, [](int) {});
  deliver("visited", 1);
  visitor.stop();
  CHECK(mailroom::fleet{app()}.self().listeners.at(0).stats.handled == 1);
  app().forget("visited", "g");
  CHECK(mailroom::fleet{app()}.self().listeners.empty());
}

TEST_CASE_METHOD(bench, "retries, delays and expiry follow the clock to the millisecond") {
  std::vector<duration> times;
  app().listen("orders", [&](std::string_view asked) {
    times.push_back(now() - default_start);
    if (asked == "throttled")
      throw throttled{1h, "slow down"};
    throw std::runtime_error{"out of stock"};
  });
  SECTION("retries") {
    deliver("orders", "x");
    advance(999ms);
    CHECK(times.size() == 1);
    advance(1ms);
    CHECK(times.size() == 2);
    CHECK(dead_letters("orders").empty());
    advance(24h);
    CHECK(times == std::vector<duration>{0s, 1s, 3s});
    CHECK(dead_letters("orders").at(0).header(error_header) == "out of stock");
  }
  SECTION("a throttled attempt counts, and waits as it asks") {
    deliver("orders", "throttled");
    advance(24h);
    CHECK(times == std::vector<duration>{0h, 1h, 2h});
    CHECK(dead_letters("orders").at(0).header(error_header) == "slow down");
  }
  SECTION("a delay, and an expiry") {
    deliver("orders", "x", {.delay = 30min, .expires = 30min + 2s});
    advance(24h);
    CHECK(times == std::vector<duration>{30min, 30min + 1s});
    CHECK(dead_letters("orders").empty());
  }
}

TEST_CASE_METHOD(bench, "schedules fire once for each time that the clock passes") {
  app().schedule("digest", {.cron = "0 0 2 * * *", .zone = "Europe/Zurich"},
                 [&] { app().send("digest.due", (now() - default_start) / 1h); });
  advance(72h);
  CHECK(sent<int>("digest.due") == std::vector{1, 25, 49});
}

TEST_CASE_METHOD(bench, "a listener's rate goes by the clock") {
  int handled = 0;
  app().listen("mail", {.rate = "2/1m"}, [&](std::string_view) { ++handled; });
  app().send_batch("mail", texts(4, "x"));
  run_until_idle();
  CHECK(handled == 2);
  advance(2min);
  CHECK(handled == 4);
}

TEST_CASE_METHOD(bench, "deferred, paused and unread messages leave the app idle") {
  deferred token;
  const auto held =
      app().listen("held", [&](std::string_view, delivery& current) { token = current.defer(); });
  const auto paused = app().listen("paused", [](std::string_view) {});
  paused.pause();
  for (const auto* destination : {"held", "paused", "unread"})
    deliver(destination, "x");
  advance(24h);
  CHECK(held.stats().handled + paused.stats().handled == 0);
  token.done();
  paused.resume();
  run_until_idle();
  CHECK(held.stats().handled + paused.stats().handled == 2);
}

TEST_CASE("a harness refuses a second, gives up on a loop, and leaves the clock running") {
  {
    testing::harness first{{{"mailroom.shutdown.timeout", "300ms"}}};
    CHECK_THROWS_WITH(testing::harness{}, Contains("one testing::harness at a time"));
    CHECK_THROWS_AS(first.advance(-1s), usage_error);
    first.app().listen("loop", [&](std::string_view) { first.app().send("loop", "again"); });
    CHECK_THROWS_WITH(first.deliver("loop", "x"), Contains("not idle"));
    CHECK(wall_now() == testing::harness::default_start);
  }
  CHECK(std::chrono::abs(wall_now() - std::chrono::system_clock::now()) < 1min);
}

} // namespace
} // namespace mailroom::test
