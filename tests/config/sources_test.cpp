#include "sandbox.hpp"

using namespace mailroom;
using namespace std::chrono_literals;
using Catch::Contains;

namespace {

constexpr auto lease = "mailroom.messaging.lease";
constexpr auto attempts = "mailroom.messaging.retry.max-attempts";

settings from_arguments(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "program");
  return {static_cast<int>(arguments.size()), arguments.data()};
}

} // namespace

TEST_CASE_METHOD(sandbox, "each source beats those before it") {
  int count = 10;
  const auto expect = [&](const std::string& origin) {
    const settings loaded;
    CHECK(loaded.integer(attempts) == count++);
    CHECK_THAT(loaded.describe(attempts).origin, Catch::StartsWith(origin));
  };
  for (const std::string file : {"application.yaml", "application.yml", "application.properties",
                                 "config/application.yaml", "config/a/application.properties",
                                 "config/b/application.yaml", "application-default.yaml"}) {
    write(file, attempts + (": " + std::to_string(count)));
    expect(file + ":1");
  }
  set_variable("MAILROOM_MESSAGING_RETRY_MAX_ATTEMPTS", "17");
  expect("environment");
  set_variable("SPRING_APPLICATION_JSON", R"({"mailroom":{"messaging.retry":{"maxAttempts":18}}})");
  expect("SPRING_APPLICATION_JSON");
  CHECK(settings{{attempts, "19"}}.integer(attempts) == 19);
}

TEST_CASE_METHOD(sandbox, "a stronger source wins whatever the spelling") {
  write("application.properties", "mailroom.messaging.lease=1s\ncn1.messaging.lease=2000\n"
                                  "spring.application.name=shop\ncn1.application.name=other\n"
                                  "cn1.messaging.retry.max_attempts=7\n");
  CHECK(settings{}.time(lease) == 1s);
  CHECK(settings{}.text("mailroom.application.name") == "shop");
  CHECK(settings{}.integer(attempts) == 7);
  set_variable("CN1_MESSAGING_LEASE", "3000");
  set_variable("MAILROOM_MESSAGING_RETRY_MAXATTEMPTS", "8");
  CHECK(settings{}.time(lease) == 3s);
  CHECK(settings{}.describe(lease).origin == "environment (CN1_MESSAGING_LEASE)");
  CHECK(settings{}.integer(attempts) == 8);
  CHECK(settings{{"Mailroom.Messaging.Retry.maxAttempts", "9"}}.integer(attempts) == 9);
}

TEST_CASE_METHOD(sandbox, "flags are picked out of a program's arguments") {
  write("application.properties", "shop.size=1\n");
  write("other.YML", "shop.colour: red\n");
  write("other-eu.YML", "shop.region: eu\n");
  const auto loaded = from_arguments(
      {"serve", "--verbose", "--url", "memory:", "--config=other.YML", "--set", "shop.sum=a=b",
       "--spring.profiles.active=eu", "--mailroom.messaging.lease=2s", "--", "--url=sqlite:x"});
  CHECK(loaded.address("mailroom.messaging.url").scheme == "memory");
  CHECK(loaded.time(lease) == 2s);
  CHECK(loaded.expand("${shop.sum} ${shop.colour} ${shop.region} ${shop.size:-}") ==
        "a=b red eu -");
  for (const auto* flag : {"--url", "--config", "--set", "--mailroom.messaging.lease"})
    CHECK_THAT(refusal([&] { from_arguments({flag, "--verbose"}); }), Contains("needs a value"));
  CHECK_THAT(refusal([] { from_arguments({"--set", "lease"}); }), Contains("NAME=VALUE"));
}

TEST_CASE_METHOD(sandbox, "an unknown name of ours is refused with its place and the nearest") {
  SECTION("in a file") {
    write("application.yaml", "mailroom:\n  messaging:\n    leese: 5s\n");
    CHECK(refusal_of() == "application.yaml:3: 'mailroom.messaging.leese' is not a setting; did "
                          "you mean mailroom.messaging.lease?");
  }
  SECTION("in the environment") {
    set_variable("MAILROOM_URL", "memory:");
    CHECK_THAT(refusal_of(), Contains("MAILROOM_URL") && Contains("MAILROOM_MESSAGING_URL?"));
  }
  SECTION("a variable's name in a file") {
    write("application.properties", "\nMAILROOM_DB_URL=sqlite:x\n");
    CHECK_THAT(refusal_of(), Contains("properties:2") && Contains("mailroom.db.url?"));
  }
  SECTION("when asked for") {
    CHECK_THAT(refusal([] { settings{}.describe("messaging.lease"); }), Contains(lease));
    CHECK_THAT(refusal([] { settings{}.time("mailroom.lease"); }), Contains(lease));
    CHECK_THAT(refusal([] { settings{}.describe("shop.size"); }), Contains("not set"));
  }
}

TEST_CASE_METHOD(sandbox, "names that are not ours are left alone") {
  write("application.yaml", "cn1.messaging.leese: 1\nspring.jpa.x: ${NOWHERE}\nmailroomy: 1\n"
                            "mailroom:\n  messaging:\n  # lease: 1s\n");
  for (const auto* name : {"MAILROOM_MESSAGE_ID", "MAILROOM_SERVICE_HOST", "MAILROOM_SERVICE_PORT",
                           "MAILROOM_PORT", "MAILROOM_PORT_80_TCP_ADDR", "MAILROOM_WORKER_PORT",
                           "MAILROOM_WORKER_SERVICE_PORT_HTTP", "MAILROOM_WORKER_PORT_80_TCP"})
    set_variable(name, "tcp://service:80");
  const settings loaded;
  CHECK(loaded.find("cn1.messaging.leese") == "1");
  CHECK_THAT(refusal([&] { loaded.find("spring.jpa.x"); }),
             Contains("yaml:2") && Contains("NOWHERE"));
  set_variable("MAILROOM_DB_PORT", "5432");
  CHECK_THAT(refusal_of(), Contains("MAILROOM_DB_PORT"));
}

TEST_CASE_METHOD(sandbox, "a .properties file reads as Java's, with any line ends") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  std::string text = "\xEF\xBB\xBF";
  for (const auto* line :
       {"equals = a=b  ", "# caf\xE9 \\", "colon:c # d", "", "  space  e", "! no", "long=one, \\",
        "    two", R"(odd\ \:name=\t\\\u00e9\ud83d\ude00\ )", "bare", "twice=1", "twice=2",
        "latin=caf\xE9", "last=x\\"})
    text += line + end;
  write("application.properties", text);
  const settings loaded;
  CHECK(loaded.expand("${equals}|${colon}|${space}|${long}|${bare}|${twice}|${last}") ==
        "a=b|c # d|e|one, two||2|x");
  CHECK(loaded.find("odd :name") == "\t\\é😀 ");
  CHECK(loaded.describe("bare").origin == "application.properties:10");
  CHECK_THAT(refusal([&] { loaded.find("latin"); }), Contains(":13") && Contains("UTF-8"));
}

TEST_CASE_METHOD(sandbox, "YAML maps merge and lists replace") {
  write("application.yaml", R"(
base: &base {size: 1.50, colour: red, box: {width: 1, height: 2}}
shop:
  <<: *base
  box: {width: 3}
  hosts: [a, b, c]
  note: |
    text
---
shop: {colour: blue, hosts: [d, e]}
)");
  CHECK(settings{}.expand("${shop.size} ${shop.colour} ${shop.box.width} ${shop.box.height:-} "
                          "${shop.hosts} ${shop.hosts[1]} ${shop.note}") ==
        "1.50 blue 3 - d,e e text\n");
  set_variable("SHOP_HOSTS_0_", "f");
  CHECK(settings{}.find("shop.hosts") == "f");
}

TEST_CASE_METHOD(sandbox, "a malformed file is refused with its cause") {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 40; ++level) {
    const auto inner = "*a" + std::to_string(level - 1);
    const auto name = "a" + std::to_string(level);
    bomb.append(name).append(": &").append(name).append(" [");
    bomb.append(inner).append(", ").append(inner).append("]\n");
  }
  const std::vector<std::vector<std::string>> cases{
      {"a.yaml", "a: 1\nurl: memory:\n", "a.yaml:2: bad YAML"},
      {"a.yaml", "a: \"open\nmailroom.messaging.lease: 1s\n", "quote is still open"},
      {"a.yaml", "a: 1\ncn1.messaging.lease=1s\n", "`name: value`"},
      {"a.yaml", "spring: {application.name:shop}\n", "a.yaml:1: expected `name: value`"},
      {"a.yaml", "spring.application:\n  name:\u00A0shop\n", "a.yaml:2: a no-break space"},
      {"a.yaml", "mailroom.db.url=sqlite:x\n", "`name: value`"},
      {"a.yaml", "mailroom:\n  messaging:\n    lease:5s\n", "space after each colon"},
      {"a.yaml", "mailroom:\n\u00A0\u00A0db.url: sqlite:x\n", "a.yaml:2: the name holds"},
      {"a.yaml", "mailroom.messaging.lease:\n", "empty"},
      {"a.yaml", "a: 1\na: 2\n", "a.yaml:2: 'a' appears twice"},
      {"a.yaml", "password: !hunter2\n", "quotes"},
      {"a.yaml", ",", "stray"},
      {"a.yaml", "a: &a [*a]\n", "expands too far"},
      {"a.yaml", "a: &a {<<: *a}\n", "expands too far"},
      {"a.yaml", bomb, "expands too far"},
      {"a.yaml", "a: " + std::string(100, '[') + std::string(100, ']'), "64 levels"},
      {"a.conf", "mailroom:\n  messaging:\n    lease: 1s\n", "looks like YAML"},
      {"a.conf", "[mailroom]\nmessaging.lease=1s\n", "a.conf:1"},
      {"a.properties", "\npath=C:\\users\n", "a.properties:2: \\u needs"},
      {"a.properties", std::string{"\xFF\xFEx\0=\0", 6}, "UTF-16"},
      {"a.properties", "mailroom.limits.settings-file=2MiB\n", "environment or a flag"}};
  for (const auto& it : cases) {
    INFO(it[1]);
    write(it[0], it[1]);
    CHECK_THAT(refusal([&] { settings::load({.file = it[0]}); }),
               Contains(it[2]) && !Contains("hunter2") && !Contains("\n"));
  }
}

TEST_CASE_METHOD(sandbox, "a file that is missing, a folder or too large is refused") {
  const auto refused = [](const char* file) {
    return refusal([&] { settings::load({.file = file}); });
  };
  write("folder/big.properties", std::string((1 << 20) + 1, '#'));
  write("full.properties", std::string(1 << 20, '#'));
  CHECK_THAT(refused("absent.yaml"), Contains("absent.yaml") && Contains("No such file"));
  CHECK_THAT(refused("folder"), Contains("Is a directory"));
  CHECK_THAT(refused("folder/big.properties"), Contains("mailroom.limits.settings-file"));
  CHECK_NOTHROW(settings::load({.file = "full.properties"}));
  set_variable("MAILROOM_LIMITS_SETTINGS_FILE", "2MiB");
  CHECK_NOTHROW(settings::load({.file = "folder/big.properties"}));
}

TEST_CASE_METHOD(sandbox, "profiles choose documents and files") {
  write("application.properties",
        "spring.profiles.active=${STAGE:dev}\n"
        "spring.profiles.group.live=prod,eu\nwho=common\n"
        "#---\nspring.config.activate.on-profile=prod & (eu | !us)\nwho=gated\n"
        "#---\nspring.profiles=old\nwho=old\n"
        "#---\nspring.config.activate.on-cloud-platform=kubernetes\nwho=pod\n"
        "#---\nspring.config.activate.on-profile=never\nmailroom.other=1\n");
  write("application-a.yaml", "who: a");
  write("config/application-b.properties", "who=b");
  const auto who = [](const char* stage) { return settings{{"STAGE", stage}}.find("who"); };
  CHECK(settings{}.find("who") == "common");
  CHECK(who("prod") == "gated");
  CHECK(who("prod, us") == "common");
  CHECK(who("live, us") == "gated");
  CHECK(who("old") == "old");
  CHECK(who("a,b,prod") == "b");
  CHECK(who("b,a") == "a");
  for (const auto* stage : {"PROD", "A"})
    CHECK_THAT(refusal([&] { who(stage); }), Contains("only in case"));
  for (const auto* stage : {"prod.", "../prod", "\"prod\"", "prod eu"})
    CHECK_THAT(refusal([&] { who(stage); }), Contains("not a profile's name"));
  set_variable("KUBERNETES_SERVICE_HOST", "cluster");
  CHECK(who("dev") == "pod");
  write("application.yaml", "spring.config.activate.on-profile: a & (b\n");
  CHECK_THAT(refusal_of(), Contains("application.yaml:1") && Contains("profile expression"));
}

TEST_CASE_METHOD(sandbox, "placeholders see every source") {
  write("application.properties", "port=${PORT:80}\nstage=prod\nhost.prod=big\nuser.name=ada\n"
                                  "mailroom.db.url=sqlite:${mailroom.application.name}.db\n"
                                  "shop.password=a${b\n");
  set_variable("SHOP_REGION", "eu");
  set_variable("USERNAME", "root");
  const settings loaded;
  CHECK(loaded.expand("${port} ${host.${stage}} ${shop.region} ${user.name}") == "80 big eu ada");
  CHECK(loaded.expand("${no:${none:redis://h:1}} ${no:} ${no:{a}} $5 \\${port}") ==
        "redis://h:1  {a} $5 ${port}");
  CHECK(loaded.expand("${stage:${never.read}}") == "prod");
  CHECK(loaded.address("mailroom.messaging.url").path == "config_tests.db");
  CHECK(loaded.find("shop.password") == "a${b");
  CHECK_THAT(refusal([&] { loaded.expand("orders.${no}"); }), Contains("'no' has no value"));
  CHECK_THAT(refusal([&] { loaded.expand("orders.${stage"); }), Contains("not closed"));
}

TEST_CASE_METHOD(sandbox, "placeholders cannot run away") {
  CHECK_THAT(refusal_of({{lease, "${a}"}, {"a", "${b}"}, {"b", "${a}"}}), Contains("cycle"));
  const auto [levels, seed] = GENERATE(table<int, std::string>({{25, ""}, {25, "xx"}, {100, ""}}));
  std::vector<settings::assignment> flags{{lease, "${v0}"}, {"v" + std::to_string(levels), seed}};
  for (int level = 0; level < levels; ++level) {
    const auto next = "${v" + std::to_string(level + 1) + "}";
    flags.emplace_back("v" + std::to_string(level), next + next);
  }
  CHECK_THAT(refusal_of(flags), Contains("use fewer"));
}
