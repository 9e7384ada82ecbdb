#include "servers/proxy.hpp"
#include "servers/server.hpp"

namespace mailroom::test {
namespace {

using server::kind;

/// A claim whose answer was lost comes back with the lease.
const overrides quick_recovery{
    {"messaging.lease", "2s"}, {"messaging.db.poll", "100ms"}, {"messaging.timeout", "2s"}};

/// Sends from a thread of its own, whatever happens to the server.
class traffic {
public:
  traffic(app& sender, const std::string& destination)
      : thread_{[this, &sender, destination](const std::stop_token& stop) {
          for (int number = 0; !stop.stop_requested(); ++number) {
            try {
              sender.send(destination, std::to_string(number));
              confirmed_.add(std::to_string(number));
            } catch (const unavailable&) { // It may or may not arrive.
            }
          }
        }} {}

  void wait_for_more() const { confirmed_.wait_for_count(confirmed_.items().size() + 100); }

  /// Stops, and waits until all that was confirmed has been seen.
  void check_arrival(const recorder<>& seen) {
    thread_ = {};
    const auto confirmed = sorted(confirmed_.items());
    eventually("every confirmed message",
               [&] { return std::ranges::includes(sorted(seen.items()), confirmed); });
  }

private:
  recorder<> confirmed_;
  std::jthread thread_;
};

/// Makes the user `rotating` if need be.
void set_rotating_password(const std::string& password) {
  if (server::is(kind::redis))
    server::admin("ACL SETUSER rotating on resetpass >" + password + " ~* &* +@all");
  else if (server::is(kind::mysql))
    server::admin("CREATE USER IF NOT EXISTS rotating; GRANT ALL ON mailroom.* TO rotating;"
                  "ALTER USER rotating IDENTIFIED BY '" +
                  password + "';");
  else
    server::admin("SELECT 'CREATE USER rotating IN ROLE mailroom' WHERE to_regrole('rotating') IS "
                  "NULL \\gexec\nALTER USER rotating PASSWORD '" +
                  password + "';");
}

void forget_everything(const std::string& database) {
  if (server::is(kind::redis)) {
    server::admin("FLUSHALL\nSCRIPT FLUSH\nFUNCTION FLUSH");
    return;
  }
  // The drop can lose a deadlock with the listener.
  eventually("the tables to be dropped", [&] {
    auto drop = server::admin_client(database);
    drop.input = "DROP TABLE mailroom_schema, mailroom_destinations, mailroom_chunks, "
                 "mailroom_groups, mailroom_slices, mailroom_outbox, mailroom_outbox_leases, "
                 "mailroom_inbox, mailroom_steps, mailroom_kv, mailroom_pushes;";
    return run(drop).status == 0;
  });
}

TEST_CASE("no confirmed message is lost in a crash or a restart",
          "[redis][postgres][pgbouncer][mysql]") {
  const server::restorer restorer;
  const sandbox box;
  recorder<> seen;
  app both{box.with(quick_recovery)};
  both.listen(box.orders, {.concurrency = 4}, into(seen));
  both.start();
  traffic sent{both, box.orders};

  for (const auto end_server : {server::crash, server::stop}) {
    sent.wait_for_more();
    end_server();
    CHECK_THAT(wait_until(both, condition::down), !Contains(server::password()));
    server::start();
    wait_until_up(both);
  }
  sent.wait_for_more();
  sent.check_arrival(seen);
  CHECK(both.dead_letters(box.orders).list().empty());
}

TEST_CASE("a program that starts before its server works once the server appears",
          "[redis][postgres][mysql]") {
  const server::restorer restorer;
  const sandbox box;
  server::stop();
  recorder<> seen;
  app worker{box.with(brief_timeout)};
  worker.listen(box.orders, into(seen));
  worker.start();
  CHECK_THAT(wait_until(worker, condition::down), Contains(std::to_string(server::port())));
  app sender{box.with()};
  auto waiting = sender.send_async(box.orders, "early");

  server::start();
  waiting.get();
  seen.wait_for("early");
  wait_until_up(worker);
}

TEST_CASE("an idle listener is woken by another process, also after a crash",
          "[redis][postgres][pgbouncer][mysql]") {
  const server::restorer restorer;
  const sandbox box;
  recorder<> seen;
  app worker{box.with()};
  const auto listening = worker.listen(box.orders, into(seen));
  worker.start();
  const auto check_wakes = [&](const std::string& payload) {
    wait_until_idle(listening, 300ms);
    auto send = box.peer({"send"});
    send.input = payload;
    const auto sent = run(send);
    CAPTURE(sent.status, sent.err);
    REQUIRE(sent.out == "sent " + payload + "\n");
    seen.wait_for(payload); // The sandbox's poll would come too late.
    box.wait_until_drained(worker);
  };

  check_wakes("first");
  check_wakes("second");
  server::crash();
  server::start();
  check_wakes("after the crash");
}

TEST_CASE("a send to a silent server times out on time", "[redis][postgres][mysql]") {
  const sandbox box;
  proxy network;
  app sender{box.with(server::address{.port = network.port()}.with(brief_timeout))};

  SECTION("when no greeting comes") {
    network.fall_silent();
    check_times_out(sender, box.orders);
  }
  SECTION("on an established connection") {
    send_once_repaired(sender, box.orders, "before");
    network.fall_silent();
    check_times_out(sender, box.orders);
  }
  network.recover();
  send_once_repaired(sender, box.orders, "after");
}

TEST_CASE("a send times out on time when connecting hangs", "[redis][postgres][mysql]") {
  const sandbox box;
  const full_port nobody;
  app sender{box.with(server::address{.port = nobody.port()}.with(brief_timeout))};
  check_times_out(sender, box.orders);
}

TEST_CASE("a send times out on time during Redis's TLS handshake", "[redis]") {
  const sandbox box;
  proxy network;
  network.fall_silent_at_handshake();
  auto given = server::address{.port = network.port()}.with(brief_timeout);
  given["messaging.url"].replace(0, std::string_view{"redis"}.size(), "rediss");
  app sender{box.with(given)};
  check_times_out(sender, box.orders);
  CHECK(network.silent());
}

TEST_CASE("a listener leaves a connection that has fallen silent", "[redis][postgres][mysql]") {
  const sandbox box;
  proxy network;
  recorder<> seen;
  app worker{box.with(server::address{.port = network.port()}.with(quick_recovery))};
  worker.listen(box.orders, into(seen));
  worker.start();
  app sender{box.with()};
  traffic sent{sender, box.orders};
  seen.wait_for_count(50);

  network.fall_silent();
  wait_until(worker, condition::down);
  network.recover();
  sent.wait_for_more();
  sent.check_arrival(seen);
  wait_until_up(worker);
}

TEST_CASE("a listener carries on when the server forgets everything", "[redis][postgres][mysql]") {
  const sandbox box;
  server::address address;
  if (!server::is(kind::redis))
    address.database = server::new_database();
  recorder<> seen;
  gate forgotten;
  app both{box.with(address.with(quick_recovery))};
  both.listen(box.orders, [&](const std::string& payload) {
    seen.add(payload);
    forgotten.wait();
  });
  both.start();
  send_once_repaired(both, box.orders, "before");
  seen.wait_for("before");

  // The late acknowledgement of "before" must not be taken for one of these.
  forget_everything(address.database);
  const auto after = numbered("after", 5);
  for (const auto& payload : after)
    both.send(box.orders, payload);
  forgotten.open();
  seen.wait_until([&](const texts& all) { return distinct(starting_with("after", all)) == after; });
  box.wait_until_drained(both);
  wait_until_up(both);
}

TEST_CASE("a wrong password is refused at once, and is not shown",
          "[redis][postgres][pgbouncer][mysql]") {
  const sandbox box;
  const auto given = box.with(server::address{.password = "not-the-secret"}.with());
  const auto check_cause = [](const std::string& text) {
    CHECK_THAT(text, Contains("password") && !Contains("not-the-secret"));
  };
  app sender{given};
  check_cause(refusal_of(sender, box.orders));
  check_cause(wait_until(sender, condition::needs_repair));

  app worker{given};
  worker.listen(box.orders, [](const std::string&) {});
  CHECK_THROWS_AS(worker.start(), needs_repair);
}

TEST_CASE("a password file is read again for each connection", "[redis][postgres][mysql]") {
  const sandbox box;
  check_round_trip(box, box.with()); // So that the tables are not the new user's.
  set_rotating_password("first");
  proxy network;
  const server::address address{.user = "rotating",
                                .password = "",
                                .port = network.port(),
                                .options =
                                    "password-file=" + box.folder.write("secret", "first\n")};
  recorder<> seen;
  app both{box.with(address.with({{"messaging.db.poll", "100ms"}}))};
  both.listen(box.orders, into(seen));
  both.start();
  both.send(box.orders, "before");
  box.wait_until_drained(both);

  set_rotating_password("s3c@nd/%");
  network.cut();
  CHECK_THAT(refusal_of(both, box.orders), Contains("password"));
  box.folder.write("secret", "s3c@nd/%\r\n");
  send_once_repaired(both, box.orders, "after");
  seen.wait_for("after");
  wait_until_up(both);
}

} // namespace
} // namespace mailroom::test
