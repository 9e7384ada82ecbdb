#include "servers/server.hpp"

#include <sys/wait.h>

#include <csignal>
#include <deque>

namespace mailroom::test {
namespace {

using server::kind;

bool someone_waits_for_a_lock() {
  if (server::is(kind::postgres))
    return !server::admin(
                "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted;")
                .empty();
  return !server::admin("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits';")
              .ends_with("\t0\n");
}

/// The signal alone would leave its threads running for a moment.
void freeze(const process& which) {
  which.signal(SIGSTOP);
  siginfo_t stopped{};
  REQUIRE(::waitid(P_PID, static_cast<id_t>(which.pid()), &stopped, WSTOPPED) == 0);
}

command with_open_input(command what) {
  what.open_input = true;
  return what;
}

TEST_CASE("db: takes Spring's JDBC settings", "[postgres][mysql]") {
  const sandbox box;
  const server::address address{.database = server::new_database()};
  const auto place = "://127.0.0.1:" + std::to_string(address.port) + "/" + address.database;
  const auto jdbc = server::is(kind::postgres)
                        ? "jdbc:postgresql" + place + "?currentSchema=shop&ApplicationName=a+shop"
                        : "jdbc:mysql" + place + "?useSSL=false&serverTimezone=UTC";
  if (server::is(kind::postgres))
    server::admin("CREATE SCHEMA shop AUTHORIZATION mailroom;", address.database);
  box.folder.write("application.properties", "spring.datasource.url=" + jdbc +
                                                 "\nspring.datasource.username=mailroom"
                                                 "\nspring.datasource.password=" +
                                                 address.password + "\n");

  const auto sent = run({{MAILROOM_COMMAND, "send", box.orders, "hello"}});
  INFO(sent.err);
  REQUIRE(sent.status == 0);
  const std::string schema = server::is(kind::postgres) ? "shop." : "";
  CHECK(server::admin("SELECT name FROM " + schema + "mailroom_destinations;", address.database) ==
        box.orders + "\n");
}

TEST_CASE("many processes create the schema together", "[postgres][pgbouncer][mysql]") {
  const sandbox box;
  const auto given = server::address{.database = server::new_database()}.with();
  const auto payloads = numbered("process", 8);
  std::deque<process> senders;
  while (senders.size() < payloads.size())
    senders.emplace_back(with_open_input(box.peer({"send"}, given)));
  for (std::size_t index = 0; index < payloads.size(); ++index)
    senders[index].write(payloads[index] + "\n");
  for (auto& sender : senders)
    CHECK_THAT(sender.wait_for_lines(1).front(), Catch::StartsWith("sent "));

  recorder<> seen;
  app worker{box.with(given)};
  worker.listen(box.orders, into(seen));
  worker.start();
  CHECK(sorted(seen.wait_for_count(payloads.size())) == payloads);
}

TEST_CASE("a user who may not run DDL works once the printed schema is applied",
          "[postgres][mysql]") {
  const sandbox box;
  const server::address address{.user = "clerk", .database = server::new_database()};
  const std::string rights = "GRANT SELECT, INSERT, UPDATE, DELETE ON ";
  server::admin(server::is(kind::postgres)
                    ? "CREATE USER clerk PASSWORD '" + address.password +
                          "'; ALTER DEFAULT PRIVILEGES " + rights + "TABLES TO clerk;"
                    : "CREATE USER clerk IDENTIFIED BY '" + address.password + "';" + rights +
                          "* TO clerk;",
                address.database);
  app sender{box.with(address.with())};
  CHECK_THAT(refusal_of(sender, box.orders), Contains("denied") && Contains("mailroom migrate"));

  const auto script = run({{MAILROOM_COMMAND, "migrate", "--sql", "--url", address.url()}});
  REQUIRE(script.status == 0);
  server::admin(script.out, address.database);
  send_once_repaired(sender, box.orders, "hello");
  check_round_trip(box, box.with(address.with()));
}

TEST_CASE("a database that does not exist is refused at once", "[postgres][mysql]") {
  const sandbox box;
  app sender{box.with(server::address{.database = "mailroom_absent"}.with())};
  CHECK_THAT(refusal_of(sender, box.orders), Contains("mailroom_absent") && Contains("database"));
}

TEST_CASE("a message over max_allowed_packet fails alone", "[mysql]") {
  const server::restorer restorer;
  server::admin("SET GLOBAL max_allowed_packet = 1048576;");
  const sandbox box;
  recorder<std::size_t> sizes;
  app both{box.with()};
  both.listen(box.orders, [&](const std::string& payload) { sizes.add(payload.size()); });
  both.start();

  // Together the neighbours are over the limit too, and each of their bytes needs an escape.
  const std::vector<std::size_t> fitting{1, 100'000, 1'040'000, 600'000, 600'000, 120'000, 2};
  std::vector<std::future<std::string>> neighbours;
  std::future<std::string> too_large;
  for (const auto size : fitting) {
    neighbours.push_back(both.send_async(box.orders, std::string(size, '\'')));
    if (neighbours.size() == 2)
      too_large = both.send_async(box.orders, std::string(1 << 20, 'x'));
  }
  CHECK_THROWS_WITH(too_large.get(), Contains("max_allowed_packet"));
  for (auto& neighbour : neighbours)
    CHECK_NOTHROW(neighbour.get());
  CHECK(sizes.wait_for_count(fitting.size()) == fitting);
}

TEST_CASE("a process that freezes inside a transaction does not hold up its peers",
          "[postgres][pgbouncer][mysql]") {
  const sandbox box;
  app sender{box.with()};
  sender.send(box.orders, "first");

  // The peer queues for a row that the admin holds, and is frozen before it gets it.
  const auto lock =
      "SELECT name FROM mailroom_destinations WHERE name = '" + box.orders + "' FOR UPDATE";
  process holder{with_open_input(server::admin_client())};
  holder.write("BEGIN;\n" + lock + ";\n");
  holder.wait_for_line(box.orders);
  process frozen{with_open_input(box.peer({"send"}, {{"messaging.timeout", "6s"}}))};
  frozen.write("frozen\n");
  eventually("the peer to queue", someone_waits_for_a_lock);
  freeze(frozen);
  holder.close_input();
  holder.wait();
  REQUIRE_THROWS_WITH(server::admin(lock + " NOWAIT;"), Contains("ock"));

  sender.send(box.orders, "second");
  CHECK(box.kept() == texts{"first", "second"});
  frozen.signal(SIGCONT);
  frozen.write("thawed\n");
  frozen.wait_for_line("sent thawed");
}

} // namespace
} // namespace mailroom::test
