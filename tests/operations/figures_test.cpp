#include "operations/rates.hpp"
#include "operations/served.hpp"
#include "support/recorder.hpp"

using namespace mailroom::test;
using namespace std::chrono_literals;
using Catch::Contains;
namespace json = boost::json;

namespace {

class with_dead_letters : public served {
public:
  recorder<> replayed;

  ~with_dead_letters() {
    console.reset();
    app.reset();
  }

  /// Two thirds time out, each with other numbers, and the rest are declined.
  void fill(int count) {
    open();
    const auto failing = app->listen(q, {.group = "g"}, [](const mailroom::message& got) {
      const std::string id{got.id()};
      throw mailroom::reject{std::stoi(id) % 3 == 0 ? "<b>card</b> declined"
                                                    : "order a" + id + "-bc took " + id + " ms"};
    });
    app->start();
    std::vector<mailroom::outgoing<std::string>> all;
    all.reserve(static_cast<std::size_t>(count));
    for (int number = 0; number < count; ++number)
      all.push_back({number == 7 ? "\xff\xfe" : "Tea " + std::to_string(number) + ".",
                     {.headers = {{"shop", "north"}}, .id = std::to_string(number)}});
    app->send_batch(q, all);
    eventually([&] { return failing.stats().dead == count; });
    failing.stop();
    app->listen(q, {.group = "g"},
                [this](const mailroom::message& got) { replayed.add(std::string{got.id()}); });
  }

  http_reply complete(const std::string& what, const std::string& query = "") const {
    return await_text("/api/dead/" + what + "?destination=" + q + query, R"("complete":true)");
  }

  http_reply letter(const std::string& id) const {
    return await("/api/dead/letter?destination=" + q + "&group=g&id=" + id,
                 [](const http_reply& got) { return got.status != 202; });
  }

  /// Returns the count.
  json::value run_task(const std::string& action, json::object which) const {
    which["destination"] = q;
    const auto begun = post("/api/dead/" + action, which);
    REQUIRE(begun.status == 202);
    const auto done =
        await_text("/api/task?id=" + json::serialize(begun.at("/task")), R"("done":true)");
    CHECK(done.at("/error").is_null());
    return done.at("/count");
  }
};

} // namespace

TEST_CASE_METHOD(with_dead_letters, "of two dead letters with one id, the one picked is purged") {
  open();
  const auto failing =
      app->listen(q, {.group = "g"}, [](std::string_view) { throw mailroom::reject{"no"}; });
  app->start();
  app->send(q, "first", {.id = "7"});
  app->send(q, "second", {.id = "7"});
  eventually([&] { return failing.stats().dead == 2; });
  const auto listed = complete("letters");
  REQUIRE(listed.at("/letters/1/preview") == "second");
  const json::object picked{
      {"id", "7"}, {"group", "g"}, {"digest", listed.at("/letters/1/digest")}};
  CHECK(run_task("purge", {{"letters", json::array(1, picked)}}) == 1);
  const auto left = app->dead_letters(q).list();
  REQUIRE(left.size() == 1);
  CHECK(left[0].payload() == "first");
}

TEST_CASE_METHOD(with_dead_letters, "dead letters are grouped, searched, read, replayed and purged",
                 "[any-broker]") {
  fill(1500);
  // On a queue, two walks at once would hide letters from each other.
  http_line beside{port};
  beside.say("GET /api/dead/letters?destination=" + q + " HTTP/1.0\r\n" + bearer + "\r\n");
  const auto errors = complete("errors");
  CHECK(complete("letters").at("/matched") == 1500);
  REQUIRE(errors.at("/errors").as_array().size() == 2);
  CHECK(errors.at("/errors/0/count") == 1000);
  CHECK(errors.at("/errors/1/error") == "<b>card</b> declined");
  const std::string declined{errors.at("/errors/1/kind").as_string()};

  const auto last_page = complete("letters", "&kind=" + declined + "&skip=480");
  CHECK(last_page.at("/matched") == 500);
  CHECK(last_page.at("/letters").as_array().size() == 20);
  CHECK(complete("letters").at("/letters").as_array().size() == 50);
  CHECK(complete("letters", "&search=NORTH").at("/matched") == 1500);
  CHECK(complete("letters", "&search=mailroom").at("/matched") == 0);
  CHECK(complete("letters", "&search=tea+1400.").at("/letters/0/id") == "1400");
  CHECK(letter("1400").at("/payload") == "Tea 1400.");
  CHECK(letter("7").at("/payload_base64") == "//4=");
  CHECK(letter("none").status == 404);

  for (auto vague : std::vector<json::object>{{},
                                              {{"search", ""}},
                                              {{"all", "yes"}},
                                              {{"all", true}, {"letters", json::array{}}},
                                              {{"all", true}, {"group", "other"}}}) {
    vague["destination"] = q;
    CHECK(post("/api/dead/purge", vague).status == 400);
  }
  const json::array chosen{json::object{{"id", "1400"}, {"group", "g"}},
                           json::object{{"id", "2"}, {"group", "g"}},
                           json::object{{"id", "5"}, {"group", "other"}}};
  CHECK(run_task("replay", {{"letters", chosen}}) == 2);
  CHECK_THAT(replayed.wait_for_count(2),
             Catch::UnorderedEquals(std::vector<std::string>{"2", "1400"}));
  CHECK(letter("1400").status == 404);
  CHECK(run_task("purge", {{"kind", declined}}) == 500);
  CHECK(complete("errors").at("/scanned") == 998);
  CHECK(run_task("replay", {{"all", true}}) == 998);
  replayed.wait_for_count(1000);
  CHECK(complete("letters").at("/matched") == 0);
  CHECK(get("/api/task?id=1").status == 404);
}

TEST_CASE_METHOD(served, "errors that all differ take bounded room, and the common one shows") {
  open();
  std::vector<mailroom::outgoing<std::string>> all;
  std::string name = "abcdefgh";
  for (int number = 0; number < 6000 && std::ranges::next_permutation(name).found; ++number)
    all.push_back({"", {.headers = {{"mailroom-error", number < 5900 ? name : "common"}}}});
  app->send_batch(q + ".dlq", all);
  const auto errors = await_text("/api/dead/errors?destination=" + q, R"("complete":true)");
  CHECK(errors.at("/errors/0/error") == "common");
  CHECK(errors.at("/errors/0/count") == 100);
  CHECK(errors.at("/errors").as_array().size() == 100);
  CHECK(errors.at("/others") == 5900 - 99);
}

TEST_CASE_METHOD(served, "the overview, the status and the metrics tell what happened") {
  open();
  const auto listener = app->listen(q, {.group = "g", .concurrency = 2}, [](std::string_view text) {
    if (text == "bad")
      throw mailroom::reject{"no"};
  });
  app->declare(q, {.group = "idle"});
  app->schedule("nightly", {.cron = "0 0 2 * * *"}, [] {});
  app->start();
  CHECK(post("/api/send", {{"destination", q}, {"payload", "bad"}, {"key", "k"}}).status == 200);
  std::int64_t sent = 1;
  const auto overview = await("/api/overview", [&](const http_reply& got) {
    app->send(q, "fine");
    ++sent;
    return !got.at("/destinations").as_array().empty() &&
           !got.at("/destinations/0/groups/0/handler_ms").is_null() &&
           got.at("/destinations/0/groups/0/handled_rate").as_double() > 0;
  });
  CHECK(overview.at("/destinations/0/groups/0/listeners") == 2);
  CHECK(overview.at("/destinations/0/groups/1/listeners") == 0);
  CHECK(overview.at("/instances/0/id") == overview.at("/served_by"));
  CHECK(overview.at("/schedules/0/name") == "nightly");
  const auto newest = [&](const std::string& group, const std::string& series) {
    return get("/api/history?destination=" + q + "&group=" + group).at(series).as_array().back();
  };
  CHECK(newest("idle", "/backlog").as_double() > 0);
  CHECK(newest("idle", "/handled_rate") == 0.0);

  eventually([&] { return listener.stats().handled + listener.stats().dead == sent; });
  const auto in = [&](const std::string& group, std::int64_t value) {
    return "{destination=\"" + q + "\",group=\"" + group + "\"} " + std::to_string(value) + "\n";
  };
  CHECK_THAT(await_text("/metrics", "mailroom_messages_ready" + in("idle", sent)).body,
             Contains("mailroom_messages_handled_total" + in("g", sent - 1)) &&
                 Contains("mailroom_messages_dead_total" + in("g", 1)) &&
                 Contains("mailroom_handler_duration_seconds_count" + in("g", sent)) &&
                 Contains("mailroom_broker_up 1\n"));

  app->forget(q, "idle");
  const json::object group{{"destination", q}, {"group", "g"}};
  CHECK(post("/api/pause", group).status == 200);
  await_text("/api/status", R"("paused":true)");
  CHECK(post("/api/resume", group).status == 200);
  // What the forgotten group kept may be trimmed between the two.
  eventually([&] { return get("/api/status").body == out("mailroom status --json"); });
}

TEST_CASE_METHOD(served, "a console shows and pauses the instances that it is no part of") {
  open();
  app->start();
  process worker{script("exec mailroom work " + q + " --group g --concurrency 3 -- true")};
  const auto overview = await_text("/api/overview", R"("listeners":3)");
  CHECK(overview.at("/instances").as_array().size() == 2);
  CHECK(post("/api/pause", {{"destination", q}, {"group", "g"}}).status == 200);
  await_text("/api/overview", R"("concurrency":3,"paused":true)");
}

TEST_CASE("rates hold while instances come, go and keep other times") {
  mailroom::detail::rate_meter meter;
  mailroom::instant now{};
  const auto report = [](std::string id, mailroom::duration clock, std::int64_t handled) {
    return mailroom::instance_report{.id = std::move(id),
                                     .reported = mailroom::timestamp{clock},
                                     .listeners = {{"q", "g", 1, false, 0, {.handled = handled}}}};
  };
  const auto rate = [&](const std::vector<mailroom::instance_report>& instances) {
    return meter.measure(instances, now += 2s)[{"q", "g"}].handled;
  };
  CHECK(rate({report("a", 10s, 5000)}) == 0);
  CHECK(rate({report("a", 12s, 5020), report("ahead", 9h, 1'000'000)}) == 10);
  CHECK(rate({report("a", 12s, 5020), report("ahead", 9h + 2s, 1'000'002)}) == 11);
  CHECK(rate({report("a", 16s, 5060)}) == 10);
  CHECK(rate({report("a", 1s, 5080)}) == 0);
  CHECK(rate({report("a", 3s, 5100)}) == 10);
  now += 1min;
  CHECK(rate({report("a", 3s, 5100)}) == 0);
}

TEST_CASE_METHOD(served, "readiness fails while starting and draining, and liveness does not") {
  const std::string health = GENERATE("/health", "/actuator/health");
  recorder<> steps;
  open({{"mailroom.shutdown.timeout", "unlimited"}});
  app->listen(q, [&](std::string_view) {
    steps.add("begun");
    steps.wait_for("may end");
  });
  CHECK(get(health + "/readiness", "").status == 503);
  app->start();
  CHECK(get(health + "/readiness", "").body == "{\"status\":\"UP\"}\n");
  const auto whole = await(health, [](const http_reply& got) { return got.status == 200; });
  CHECK(whole.at("/components/connections~1receiver/status") == "UP");
  CHECK(ask_port(port, "HEAD " + health + "/liveness").status == 200);

  app->send(q, "slow");
  steps.wait_for("begun");
  const std::jthread stopping{[&] { app->stop(); }};
  await(health + "/readiness", [](const http_reply& got) { return got.status == 503; });
  CHECK(get(health + "/liveness", "").status == 200);
  CHECK(get("/metrics").status == 200);
  steps.add("may end");
}

TEST_CASE_METHOD(served, "health shows the self-check, and its finding only with the token") {
  const bool fails = GENERATE(false, true);
  open({{"mailroom.cluster.replicas", "2"},
        {"mailroom.cluster.shared-state-check.mode", "warn"},
        {"mailroom.cluster.shared-state-check.fail-health", fails ? "true" : "false"}});
  app->lock("nightly");
  app->start();
  await("/health", [&](const http_reply& got) { return got.status == (fails ? 503 : 200); });
  const auto anonymous = get("/health", "");
  CHECK(anonymous.at("/components/self-check/status") == (fails ? "DOWN" : "UP"));
  CHECK_THAT(anonymous.body, Contains("not shared") && !Contains("mailroom.db"));
  CHECK_THAT(get("/health").body, Contains("mailroom.db"));
}

TEST_CASE_METHOD(served, "an idle app tells of an outage, and stays alive and ready", "[outage]") {
  const bool is_the_broker = GENERATE(true, false);
  const auto control = [](const std::string& action) {
    REQUIRE(mailroom::test::run({{std::getenv("SERVER_CONTROL"), action}}, 4 * deadline).status ==
            0);
  };
  if (is_the_broker) {
    open({{"mailroom.messaging.timeout", "2s"}});
  } else {
    open({{"mailroom.messaging.url", "memory:"}, {"mailroom.kv.url", server_url}});
    app->cache<std::string>("prices");
  }
  app->start();
  const auto await_health = [&](int status) {
    return await("/health", [&](const http_reply& got) { return got.status == status; });
  };
  await_health(200);
  control("crash");
  CHECK_THAT(await_health(503).body,
             Contains("cause") && !Contains(std::getenv("SERVER_PASSWORD")));
  const auto anonymous = get("/health", "");
  CHECK(anonymous.status == 503);
  CHECK_THAT(anonymous.body,
             !Contains("cause") && !Contains(std::getenv("SERVER_PORT") + std::string{"/"}));
  CHECK(get("/health/liveness").status == 200);
  CHECK(get("/health/readiness").status == 200);
  if (is_the_broker) {
    await_text("/metrics", "mailroom_broker_up 0");
    await("/api/overview", [](const http_reply& got) { return got.at("/error").is_string(); });
    CHECK(get("/api/status").status == 503);
    await("/api/dead/errors?destination=q",
          [](const http_reply& got) { return got.status == 503; });
  }
  control("start");
  await_health(200);
  await_text("/metrics", "mailroom_broker_up 1");
}
