#include "sandbox.hpp"

#include <mailroom/schema.hpp>

#include <rapidcheck.h>

#include <array>

using namespace mailroom;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

template <class Property>
void check_property(Property property) {
  ::setenv("RC_PARAMS", "seed=1 max_success=300", /*overwrite=*/0);
  CHECK(rc::check(property));
}

// Registered as a back end would: before main.
const bool registered = [] {
  register_settings({
      {.name = "mailroom.probe.enabled", .type = setting_type::flag, .default_value = "false"},
      {.name = "mailroom.probe.pin", .secret = true},
      {.name = "mailroom.probe.idle",
       .type = setting_type::duration,
       .default_value = "1m",
       .aliases = {{"cn1.probe.idle", 1s}}},
  });
  return true;
}();

} // namespace

TEST_CASE("durations read as Spring spells them") {
  const std::vector<std::pair<const char*, duration>> cases{
      {"0", 0ms},      {"250", 250ms},     {"250ms", 250ms},  {" 10 S ", 10s},      {"5m", 5min},
      {"2h", 2h},      {"1d", 24h},        {"1h30m", 90min},  {"1.5s", 1500ms},     {"0.1s", 100ms},
      {"1ns", 1ms},    {"1001us", 2ms},    {"PT0.5S", 500ms}, {"pt1m30s", 90s},     {"P2D", 48h},
      {"P1DT1H", 25h}, {"PT0.0001S", 1ms}, {"+3s", 3s},       {"36500d", unlimited}};
  for (const auto& [text, expected] : cases) {
    INFO(text);
    CHECK(parse_duration(text).count() == expected.count());
  }
  CHECK(parse_duration("30", 1s) == 30s);
  CHECK(parse_duration("30ms", 1s) == 30ms);
}

TEST_CASE("a bad duration is refused") {
  for (const auto* text : {"", "s", "-1s", "1.500", "1,5s", "5x", "1s1h", "1h30", "P", "PT", "P1M",
                           "PT5", "1e3", "5 secs"})
    CHECK_THAT(refusal([&] { parse_duration(text); }), Contains("not a duration"));
  for (const auto* text : {"36501d", "99999999999999999999999", "P36500DT876000H", "36500d1ns"})
    CHECK_THAT(refusal([&] { parse_duration(text); }), Contains("too long"));
}

TEST_CASE("a formatted duration reads back") {
  CHECK(format_duration(90s) == "90s");
  CHECK(format_duration(120s) == "2m");
  CHECK(format_duration(0s) == "0s");
  check_property([](std::uint32_t count) {
    const duration value{count * *rc::gen::element<std::int64_t>(1, 10, 60, 600)};
    RC_ASSERT(parse_duration(format_duration(value)) == value);
  });
}

TEST_CASE("a URL comes apart decoded") {
  const auto parsed = parse_url(" Kafka://a%20b:p%2Fw@d@one:9092,[::1]:9093,three/x%20y?k=a+b&e ");
  CHECK(parsed.scheme == "kafka");
  CHECK(parsed.user == "a b");
  CHECK(parsed.password == "p/w@d");
  REQUIRE(parsed.hosts.size() == 3);
  CHECK(parsed.hosts[0].host == "one");
  CHECK(parsed.hosts[0].port == 9092);
  CHECK(parsed.hosts[1].host == "::1");
  CHECK(parsed.hosts[1].port == 9093);
  CHECK_FALSE(parsed.hosts[2].port);
  CHECK(parsed.path == "/x y");
  CHECK(parsed.query == decltype(parsed.query){{"k", "a+b"}, {"e", ""}});
  CHECK(parse_url("amqp://host/%2f").path == "//");
  CHECK(parse_url("postgres:///orders").hosts.empty());
  CHECK(parse_url("memory:").path.empty());
  CHECK(parse_url("memory:blue").path == "blue");
}

TEST_CASE("an SQLite URL takes a file's name as typed") {
  for (const std::string file : {"a.db", "/var/my data/a.db", "100%.db", "a%20b.db", "why?.db",
                                 "a#1.db", "me@work.db", "données.db"}) {
    CHECK(parse_url("sqlite:" + file).path == file);
    CHECK(parse_url("sqlite:" + file).redacted == "sqlite:" + file);
  }
  CHECK(parse_url("sqlite:///my data/a%20b.db").path == "/my data/a b.db");
  const auto with_options = parse_url("sqlite:a.db?key=hunter2");
  CHECK(with_options.path == "a.db");
  CHECK(with_options.query.at("key") == "hunter2");
  CHECK(with_options.redacted == "sqlite:a.db?key=***");
}

TEST_CASE("a bad URL is refused without its password") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"orders.db", "no scheme"},
      {"\"memory:\"", "quot"},
      {"sqlite:", "no file"},
      {"sqlite://relative.db", "sqlite:relative"},
      {"redis://:hunter2@h:99999", "port"},
      {"redis://:hunter2@h:0", "port"},
      {"redis://:hunter2@h:80x", "port"},
      {"redis://:hunter2@h,", "host"},
      {"redis://:hunter2@my host", "host"},
      {"redis://ada:hunter2", "port"},
      {"redis://:a/hunter2@h/2", "%2F"},
      {"redis://ada:12?hunter2@h", "%3F"},
      {"redis://ada:12#hunter2@h", "%23"},
      {"ada:hunter2@h", "SCHEME://"},
      {"redis://:hunter2%@h", "%25"},
      {"redis://:hunter2%00@h", "%00"},
      {"redis://:hunter2@h\n/2", "line break"},
      {"redis://h?password=hunter2&password=x", "twice"}};
  for (const auto& [text, cause] : cases) {
    INFO(text);
    CHECK_THAT(refusal([text = text] { parse_url(text); }),
               Contains(cause) && !Contains("hunter2"));
  }
}

TEST_CASE("a redacted URL keeps all but its secrets") {
  const auto shown = [](const char* text) { return parse_url(text).redacted; };
  CHECK(shown("postgres://ada:pw@h:1/db?sslmode=require") ==
        "postgres://ada:***@h:1/db?sslmode=require");
  CHECK(shown("redis://pw@h:1") == "redis://***@h:1");
  CHECK(shown("sqs://eu?Secret_Key=a&region=b&token=c") ==
        "sqs://eu?Secret_Key=***&region=b&token=***");
}

TEST_CASE("no password shows, whatever punctuation it holds") {
  check_property([] {
    const auto noise =
        rc::gen::container<std::string>(rc::gen::elementOf(std::string{":/?#@%&=,[ 1a"}));
    const auto text = "redis://ada:" + *rc::gen::resize(4, noise) + "hunter2" +
                      *rc::gen::resize(4, noise) + "@host/0";
    std::string shown;
    try {
      shown = parse_url(text).redacted;
    } catch (const usage_error& failure) {
      shown = failure.what();
    }
    RC_ASSERT(shown.find("hunter2") == std::string::npos);
  });
}

TEST_CASE_METHOD(sandbox, "any password survives the trip from Spring's settings to a URL") {
  check_property([](std::string password) {
    std::erase(password, '\0');
    std::erase(password, '$');
    const settings loaded{{"spring.datasource.url", "jdbc:postgresql://h/db"},
                          {"spring.datasource.password", password}};
    RC_ASSERT(loaded.address("mailroom.db.url").password == password);
  });
}

TEST_CASE_METHOD(sandbox, "the defaults are durable") {
  const settings defaults;
  CHECK(defaults.text("mailroom.messaging.url") == "db:");
  CHECK(defaults.address("mailroom.messaging.url").redacted == "sqlite:mailroom.db");
  CHECK(defaults.time("mailroom.messaging.lease") == 60s);
  CHECK(defaults.integer("mailroom.limits.payload") == 16 << 20);
  CHECK(defaults.number("mailroom.messaging.retry.multiplier") == 2);
  CHECK(defaults.text("mailroom.application.name") == "config_tests");
  CHECK(defaults.describe().front().origin == "default");
}

TEST_CASE_METHOD(sandbox, "each type reads its spellings") {
  for (const auto* size : {"2097152", "2097152B", "2048KiB", "2MB", "2 mib", "2M"})
    CHECK(settings{{"mailroom.limits.payload", size}}.integer("mailroom.limits.payload") ==
          2 << 20);
  const settings loaded{{"mailroom.messaging.retry.max-attempts", "Unlimited"},
                        {"mailroom.shutdown.timeout", "unlimited"},
                        {"mailroom.messaging.retry.multiplier", " 1.5 "},
                        {"mailroom.messaging.retention.time", "0"},
                        {"mailroom.messaging.retention.max-messages", "0"},
                        {"mailroom.messaging.retention.max-size", "0"},
                        {"mailroom.log.level", "WARN"},
                        {"mailroom.probe.enabled", "Yes"}};
  CHECK(loaded.integer("mailroom.messaging.retry.max-attempts") == static_cast<int>(unlimited));
  CHECK(loaded.time("mailroom.shutdown.timeout") == static_cast<duration>(unlimited));
  CHECK(loaded.number("mailroom.messaging.retry.multiplier") == 1.5);
  CHECK(loaded.time("mailroom.messaging.retention.time") == 0s);
  CHECK(loaded.text("mailroom.log.level") == "warn");
  CHECK(loaded.flag("mailroom.probe.enabled"));
  CHECK_THAT(refusal([&] { loaded.time("mailroom.limits.name"); }), Contains("integer"));
}

TEST_CASE_METHOD(sandbox, "a bad value is refused by name") {
  const std::vector<std::array<std::string, 3>> cases{
      {"messaging.lease", "99ms", "at least 100ms"},
      {"messaging.lease", "unlimited", "not a duration"},
      {"messaging.lease", "5s # short", "comment"},
      {"messaging.retry.max-attempts", "0", "at least 1"},
      {"messaging.retry.max-attempts", "2.5", "whole number"},
      {"messaging.retry.max-attempts", "99999999999999999999", "at most 2147483647"},
      {"messaging.retry.multiplier", "nan", "not a number"},
      {"messaging.retention.max-messages", "-1", "at least 0"},
      {"messaging.retention.max-size", "9999999999TiB", "too large"},
      {"limits.payload", "513MiB", "at most 512MiB"},
      {"limits.payload", "1.5MiB", "not a size"},
      {"limits.json-depth", "1025", "at most 1024"},
      {"limits.name", "201", "at most 200"},
      {"log.level", "loud", "debug, info, warn, error, off"},
      {"probe.enabled", "maybe", "true or false"},
      {"application.name", "", "empty"},
      {"messaging.url", "", "empty"},
      {"messaging.url", "db:orders", "nothing may follow"},
      {"db.url", "db:", "this very setting"}};
  for (const auto& [name, value, cause] : cases)
    CHECK_THAT(refusal_of({{"mailroom." + name, value}}), Contains(name) && Contains(cause));
}

TEST_CASE_METHOD(sandbox, "a back end's settings work like the rest") {
  REQUIRE(registered);
  CHECK(settings{{"mailroom.probe.idle", "30"}}.time("mailroom.probe.idle") == 30ms);
  const settings loaded{{"cn1.probe.idle", "30"}, {"mailroom.probe.pin", "1234"}};
  CHECK(loaded.time("mailroom.probe.idle") == 30s);
  CHECK(loaded.describe("mailroom.probe.idle").value == "30s");
  CHECK(loaded.text("mailroom.probe.pin") == "1234");
  CHECK(loaded.describe("mailroom.probe.pin").value == "***");
  CHECK_THAT(settings_reference(), Contains("`cn1.probe.idle` (a bare 1 is 1s)"));
  for (const auto* name : {"mailroom.probe.pin", "mailroom.db.url", "probe.other"})
    CHECK_THAT(refusal([&] { register_settings({{.name = name}}); }), Contains(name));
}

TEST_CASE_METHOD(sandbox, "secrets are hidden wherever they went") {
  set_variable("DB_PASSWORD", "hunter2");
  const settings loaded{{"mailroom.messaging.url", "postgres://ada:${DB_PASSWORD}@h/db"},
                        {"shop.api-key", "hunter2"},
                        {"shop.login", "ada/${DB_PASSWORD}"},
                        {"shop.cache", "redis://:hun/ter2@h"},
                        {"shop.legacy", "jdbc:sqlserver://h;user=ada;password=hunter2"},
                        {"shop.owner", "ada@example.com"}};
  for (const auto& entry : loaded.describe())
    CHECK_THAT(entry.value + entry.origin, !Contains("hunter2"));
  CHECK(loaded.describe("mailroom.db.url").value == "postgres://ada:***@h/db");
  for (const auto* name : {"shop.api-key", "shop.login", "DB_PASSWORD"})
    CHECK(loaded.describe(name).value == "***");
  CHECK(loaded.describe("shop.cache").value == "redis://:***@h");
  CHECK(loaded.describe("shop.legacy").value == "jdbc:sqlserver://h;user=ada;password=***");
  CHECK(loaded.describe("shop.owner").value == "ada@example.com");
  CHECK(loaded.find("shop.api-key") == "hunter2");

  for (const auto* value : {"${DB_PASSWORD}", "redis://:hunter2@h"})
    CHECK_THAT(refusal_of({{"mailroom.messaging.lease", value}}), !Contains("hunter2"));
}
