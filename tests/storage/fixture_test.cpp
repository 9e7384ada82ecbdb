// Every release opens what each earlier one stored. tests/fixtures/writer.cpp wrote it.

#include "storage/store.hpp"

namespace mailroom::test {
namespace {

std::vector<std::filesystem::path> fixture_sets() {
  std::vector<std::filesystem::path> sets;
  for (const auto& next : std::filesystem::directory_iterator{MAILROOM_FIXTURES})
    if (next.is_directory())
      sets.push_back(next.path());
  return sets;
}

std::string content_of(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream{file, std::ios::binary}.rdbuf();
  REQUIRE(!content.str().empty());
  return content.str();
}

struct old_store : own_store {
  void load(const std::filesystem::path& set) const {
    if (redis)
      REQUIRE(run({.args = {"redis-cli", "-h", "127.0.0.1", "-p", redis->port, "--pipe"},
                   .input = content_of(set / "redis.resp")})
                  .status == 0);
    else
      sql((kind == "postgres" ? "SET ROLE mailroom;" : "") + content_of(set / (kind + ".sql")) +
          "SELECT 1");
  }

  const overrides as_written{{"application.name", "shop"},
                             {"messaging.db.poll", "20ms"},
                             {"messaging.lease", "2s"},
                             {"limiter.timeout", "30s"}};
};

TEST_CASE_METHOD(old_store, "stored messages open whole", "[sql][redis]") {
  load(GENERATE(from_range(fixture_sets())));
  recorder<message> unread;
  recorder begun;
  recorder ordered;
  recorder others;
  app shop{with(as_written)};
  const auto letters = shop.dead_letters("begun").list();
  CHECK(payloads_of(letters) == texts{"dead"});
  CHECK(error_of(letters, "dead") == "no such customer");
  CHECK(shop.dead_letters("begun").replay() == 1);

  shop.listen("unread", [&](const message& got) { unread.add(got); });
  shop.listen("begun", [&](const std::string& payload, delivery& current) {
    if (payload == "retried" && !redis && current.step("charge", [] { return 0; }) != 42)
      throw reject{"the step ran again"};
    begun.add(payload + " " + std::to_string(current.attempt()));
  });
  shop.listen("ordered", {.concurrency = 3, .ordered = true}, into(ordered));
  shop.listen("compressed", into(others));
  texts other_payloads{std::string(1000, 'z')};
  if (!redis) {
    shop.listen("unsent", into(others));
    shop.listen("marked", {.deduplicate = true}, into(others));
    shop.send("marked", "duplicate", {.id = "once"});
    shop.send("marked", "new");
    other_payloads.insert(other_payloads.end(), {"new", "packed", "plain"});
  }
  shop.start();

  const auto got = unread.wait_for_count(5);
  CHECK(got.at(0).payload() == "urgent");
  CHECK(sorted(payloads_of(got)) == texts{"delayed", "ready 1", "ready 2", "rich", "urgent"});
  const auto rich = std::ranges::find(got, "id-1", &message::id);
  REQUIRE(rich != got.end());
  CHECK((rich->key() == "ada" && rich->header("trace") == "t-1" && rich->expires_at()));
  CHECK(sorted(begun.wait_for_count(3)) == texts{"dead 1", "in flight 1", "retried 2"});
  CHECK(ordered.wait_for_count(3) == texts{"ada 1", "ada 2", "ada 3"});
  CHECK(sorted(others.wait_for_count(other_payloads.size())) == sorted(other_payloads));
  for (const auto* name : {"unread", "begun"})
    eventually("only what is far off to be left", [&] {
      const auto group = status_of(shop, name).groups.at(0);
      return group.ready == 0 && group.in_flight == 0 && group.waiting == 1;
    });
  CHECK(status_of(shop, "unread").groups.at(0).expired == 1);
}

TEST_CASE_METHOD(old_store, "stored shared state opens whole", "[sql][redis]") {
  load(GENERATE(from_range(fixture_sets())));
  recorder<timestamp> firings;
  {
    app shop{with(as_written)};
    CHECK(shop.cache<std::vector<int>>("prices").find("tea") == std::vector{3, 4});
    const auto ada = shop.sessions().find(shop.cache<std::string>("notes").find("session").value());
    CHECK((ada.value().user() == "ada" && ada.value().get("basket") == "tea"));
    CHECK(shop.revocations("tokens").is_revoked("stolen"));
    CHECK(shop.rate_limiter("api", {.rate = "5/30000d"}).check("ada").remaining == 1);
    const auto level = shop.mirror<int>("level").get();
    CHECK((level.value == 7 && level.version == 1));
    CHECK_THAT(shop.lock("job").owner().value(), Catch::StartsWith("writer"));
    CHECK_FALSE(shop.lock("job").try_acquire());

    const auto opened_at = wall_now();
    shop.schedule("report", {.every = 1s, .missed = missed_firings::run_all},
                  [&](const firing& due) { firings.add(due.time); });
    shop.start();
    CHECK(firings.wait_for_count(1).at(0) < opened_at);
    CHECK(firings.items().at(0) > std::chrono::sys_days{std::chrono::year{2025} / 1 / 1});
  }

  // A server drops a quota by its own clock, which a test cannot set.
  if (kind == "sqlite") {
    detail::still_time = std::chrono::sys_days{std::chrono::year{2100} / 1 / 1};
    CHECK(app{with(as_written)}
              .quota("calls", {.limit = 9, .per = quota_period::month})
              .usage("ada")
              .used == 4);
    detail::still_time = timestamp::min();
  }
}

TEST_CASE_METHOD(old_store, "a stored spool opens whole, and a later one is refused", "[sqlite]") {
  run_on_file("spool.db", content_of(GENERATE(from_range(fixture_sets())) / "spool.sql"));
  recorder<message> seen;
  app shop{with({{"messaging.spool", "spool.db"}})};
  shop.listen("unsent", [&](const message& got) { seen.add(got); });
  shop.start();
  const auto got = seen.wait_for_count(1).at(0);
  CHECK((got.payload() == "spooled" && got.key() == "ada" && got.header("trace") == "t-1"));

  shop.send("unsent", "accepted");
  run_on_file("spool.db", "INSERT INTO mailroom_schema (version) VALUES (999)");
  CHECK_THROWS_WITH(shop.send("unsent", "refused"), Contains("version 999"));
}

struct price {
  int cents = 0;
};
BOOST_DESCRIBE_STRUCT(price, (), (cents))

TEST_CASE_METHOD(old_store, "JSON members that a later release adds are passed over", "[sqlite]") {
  using later_price = std::map<std::string, int>;
  app{with()}.cache<later_price>("prices").put("tea", {{"cents", 3}, {"later", 1}});
  CHECK(app{with()}.cache<price>("prices").find("tea").value().cents == 3);
}

} // namespace
} // namespace mailroom::test
