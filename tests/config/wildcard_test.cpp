// Settings with a <name> in them.

#include "config/sandbox.hpp"

#include <mailroom/schema.hpp>

using namespace mailroom;
using Catch::Contains;

namespace {

std::string backlog_of(const std::string& destination) {
  return "mailroom.messaging.destinations." + destination + ".max-backlog";
}

} // namespace

TEST_CASE_METHOD(sandbox, "a setting for one name falls back on the one for all") {
  CHECK(settings{}.integer(backlog_of("orders")) == int{unlimited});
  const settings loaded{{"mailroom.messaging.max-backlog", "7"},
                        {backlog_of("orders"), "3"},
                        {backlog_of("logs"), "unlimited"}};
  CHECK(loaded.integer(backlog_of("orders")) == 3);
  CHECK(loaded.integer(backlog_of("logs")) == int{unlimited});
  CHECK(loaded.integer(backlog_of("other")) == 7);
  CHECK(loaded.describe(backlog_of("other")).origin == "mailroom.messaging.max-backlog");
  CHECK(loaded.names_in(backlog_of("<name>")) == std::vector<std::string>{"logs", "orders"});
}

TEST_CASE_METHOD(sandbox, "a name keeps its dots, dashes and capitals") {
  const std::string yaml = "mailroom:\n  messaging:\n    destinations:\n      quiet:\n";
  const auto [file, text] = GENERATE_COPY(table<std::string, std::string>({
      {"application.properties", backlog_of("Orders.eu-West") + "=5"},
      {"application.properties", "Mailroom.Messaging.Destinations.Orders.eu-West.maxBacklog=5"},
      {"application.properties", "mailroom.messaging.destinations[Orders.eu-West].max_backlog=5"},
      {"application.yaml", yaml + "      Orders.eu-West:\n        max-backlog: 5"},
      {"application.yaml", yaml + "      \"[Orders.eu-West]\": {max-backlog: 5}"},
      {"application.yaml", yaml + "      Orders: {eu-West: {max-backlog: 5}}"},
  }));
  INFO(text);
  write(file, text);
  const settings loaded{{backlog_of("orders.eu-west"), "6"}};
  CHECK(loaded.integer(backlog_of("Orders.eu-West")) == 5);
  CHECK(loaded.integer(backlog_of("orders.eu-west")) == 6);
  for (const auto* other : {"Orders.euWest", "Orders-eu-West", "Orders"})
    CHECK(loaded.integer(backlog_of(other)) == int{unlimited});
  CHECK(std::ranges::count(loaded.describe(), backlog_of("Orders.eu-West"),
                           &settings::entry::name) == 1);
}

TEST_CASE_METHOD(sandbox, "a variable sets each name that it could spell, over files") {
  const std::string rest = GENERATE("ORDERS_EU_WEST_MAX_BACKLOG", "ORDERS_EU_WEST_MAXBACKLOG",
                                    "ORDERS_EUWEST_MAXBACKLOG", "ORDERS_EUWEST_MAX_BACKLOG");
  set_variable(("MAILROOM_MESSAGING_DESTINATIONS_" + rest).c_str(), "5");
  CHECK(std::ranges::count(settings{}.describe(), "5", &settings::entry::value) == 1);
  write("application.properties", backlog_of("Orders.eu-West") + "=4");
  const settings loaded{{backlog_of("orders.eu-west"), "6"}};
  CHECK(loaded.integer(backlog_of("Orders.eu-West")) == 5);
  CHECK(loaded.integer(backlog_of("orders:eu-west")) == 5);
  CHECK(loaded.integer(backlog_of("orders.eu-west")) == 6);
  CHECK(loaded.integer(backlog_of("orders")) == int{unlimited});
}

TEST_CASE_METHOD(sandbox, "settings for one name are checked at load") {
  CHECK_THAT(refusal_of({{backlog_of("a.b"), "0"}}),
             Contains(backlog_of("a.b")) && Contains("at least 1"));
  CHECK_THAT(refusal_of({{"mailroom.messaging.destinations.a.compression", "gzip"}}),
             Contains("none, zstd"));
  for (const auto* name : {"orders.*", "<name>", "a b"})
    CHECK_THAT(refusal_of({{backlog_of(name), "1"}}), Contains("cannot stand for <name>"));
  CHECK_THAT(refusal_of({{"mailroom.messaging.destinations.max-backlog", "1"}}),
             Contains("is not a setting"));
  set_variable("MAILROOM_MESSAGING_DESTINATIONS_A_MAX_BACKLOG", "many");
  CHECK_THAT(refusal_of(), Contains("MAILROOM_MESSAGING_DESTINATIONS_A_MAX_BACKLOG"));
}

TEST_CASE_METHOD(sandbox, "a slip around a name suggests the nearest setting for that name") {
  for (const auto* rest : {"destinations.Orders.eu.max-baklog", "destination.Orders.eu.max-backlog",
                           "destinations[Orders.eu].backlog"})
    CHECK_THAT(refusal_of({{std::string{"mailroom.messaging."} + rest, "1"}}),
               Contains("did you mean " + backlog_of("Orders.eu") + "?"));
  CHECK_THAT(refusal_of({{"mailroom.messaging.destinations.a.compresion", "zstd"}}),
             Contains("did you mean mailroom.messaging.destinations.a.compression?"));
  set_variable("MAILROOM_MESSAGING_DESTINATIONS_A_B_MAX_BAKLOG", "1");
  CHECK_THAT(refusal_of(), Contains("mean MAILROOM_MESSAGING_DESTINATIONS_A_B_MAX_BACKLOG?"));
}

TEST_CASE_METHOD(sandbox, "a registered setting may hold a name") {
  const setting ttl{
      .name = "mailroom.shelf.ttl", .type = setting_type::duration, .default_value = "1s"};
  register_settings({ttl,
                     override_of(ttl, "mailroom.shelf.<name>.ttl"),
                     {.name = "mailroom.shelf.<name>.miss.ttl", .default_value = "never"}});
  const settings loaded{{"mailroom.shelf.Users.ttl", "${mailroom.shelf.users.ttl}"},
                        {"mailroom.shelf.users.ttl", "2s"},
                        {"mailroom.shelf.users.miss.ttl", "soon"}};
  CHECK(loaded.time("mailroom.shelf.Users.ttl") == duration{2000});
  CHECK(loaded.time("mailroom.shelf.other.ttl") == duration{1000});
  CHECK(loaded.text("mailroom.shelf.users.miss.ttl") == "soon");
  CHECK_THAT(settings_reference(),
             Contains("| `mailroom.shelf.<name>.ttl` | `mailroom.shelf.ttl` |"));
}
