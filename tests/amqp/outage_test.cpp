// A broker that refuses, blocks, restarts or falls silent.

#include "amqp/foreigner.hpp"
#include "servers/proxy.hpp"

namespace mailroom::test {
namespace {

server::address at(int port = server::port()) {
  return {.port = port, .database = ""};
}

std::string failure_of(app& sender, const std::string& destination, const std::string& payload) {
  try {
    sender.send(destination, payload);
  } catch (const unavailable& cause) {
    return cause.what();
  }
  throw std::runtime_error{"the send did not fail"};
}

/// As if the broker were out of memory.
struct alarm {
  alarm() { rabbitmqctl({"set_vm_memory_high_watermark", "0"}); }
  alarm(const alarm&) = delete;
  alarm& operator=(const alarm&) = delete;
  ~alarm() { CHECK_NOTHROW(rabbitmqctl({"set_vm_memory_high_watermark", "0.4"})); }
};

TEST_CASE_METHOD(sandbox, "a wrong password, virtual host or permission is named at once") {
  const auto refusal = [&](const server::address& given) {
    app sender{with(given.with())};
    auto text = refusal_of(sender, orders);
    CHECK_THAT(text, !Contains(given.password));
    return text;
  };
  CHECK_THAT(refusal({.password = "not-it", .database = ""}), Contains("password"));
  CHECK_THAT(refusal({.database = "nowhere"}), Contains("virtual host") && Contains("nowhere"));

  rabbitmqctl({"add_vhost", orders});
  const server::address own{.database = orders};
  CHECK_THAT(refusal(own), Contains("permissions"));
  rabbitmqctl({"set_permissions", "-p", orders, "mailroom", "^mailroom", ".*", ".*"});
  CHECK_THAT(refusal(own), Contains("permissions") && Contains("queue '" + orders));
  rabbitmqctl({"set_permissions", "-p", orders, "mailroom", ".*", ".*", ".*"});
  check_round_trip(*this, with(own.with()));
  check_round_trip(*this, with(server::address{.database = "%2F"}.with()));
}

TEST_CASE_METHOD(sandbox, "Spring's settings lead to the broker, past addresses that are down") {
  const full_port silent;
  const auto addresses =
      "127.0.0.1:" + std::to_string(silent.port()) + ",127.0.0.1:" + std::to_string(server::port());
  folder.write("application.properties", "spring.rabbitmq.addresses=" + addresses +
                                             "\nspring.rabbitmq.username=mailroom\n" +
                                             "spring.rabbitmq.password=" + server::password() +
                                             "\nspring.rabbitmq.requested-heartbeat=7\n");
  const auto url = "amqp://mailroom:" + server::password() + "@" + addresses;
  const auto given = with({{"messaging.url", url}, {"messaging.timeout", "3s"}});
  CHECK(given.time("mailroom.amqp.heartbeat") == 7s);
  check_round_trip(*this, given);
}

TEST_CASE_METHOD(sandbox, "when a host falls silent, heartbeats move everything to the next") {
  proxy first;
  recorder seen;
  const auto url = "amqp://mailroom:" + server::password() +
                   "@127.0.0.1:" + std::to_string(first.port()) +
                   ",127.0.0.1:" + std::to_string(server::port());
  app app{with({{"messaging.url", url}, {"amqp.heartbeat", "1s"}, {"messaging.timeout", "6s"}})};
  app.listen(orders, into(seen));
  app.start();
  app.send(orders, "before");
  seen.wait_for("before");
  first.fall_silent();
  send_once_repaired(app, orders, "after");
  seen.wait_for("after");
}

TEST_CASE_METHOD(sandbox, "heartbeats keep an idle connection, and what it holds") {
  recorder seen;
  gate finish;
  app app{with({{"amqp.heartbeat", "1s"}})};
  auto busy = app.listen(orders, {.concurrency = 2}, [&](const std::string& payload) {
    seen.add(payload);
    finish.wait();
  });
  const auto idle = app.listen(orders + "-idle", into(seen));
  app.start();
  app.send(orders, "held");
  wait_until_idle(idle, 4s);
  finish.open();
  wait_until_handled(busy, 1);
  CHECK(seen.items() == texts{"held"});
}

TEST_CASE_METHOD(sandbox, "no send outlives its timeout on a silent network") {
  proxy network;
  app sender{with(at(network.port()).with(brief_timeout))};
  if (GENERATE(false, true))
    send_once_repaired(sender, orders, "first");
  network.fall_silent();
  check_times_out(sender, orders, std::string(12 << 20, 'x'));
  network.recover();
  send_once_repaired(sender, orders, "last");
}

TEST_CASE_METHOD(sandbox, "a handler is told at once when its connection is lost") {
  proxy network;
  recorder events;
  app app{with(at(network.port()).with())};
  app.listen(orders, [&](std::string_view, delivery& current) {
    auto token = current.stop_token();
    if (events.add("start " + std::to_string(current.attempt())) == 1 && wait_for_stop(token))
      events.add("stopped");
  });
  app.start();
  app.send(orders, "x");
  events.wait_for_count(1);
  network.cut();
  CHECK(events.wait_for_count(3) == texts{"start 1", "stopped", "start 1"});
}

TEST_CASE_METHOD(sandbox, "during an alarm sends time out and say why, and listeners go on") {
  recorder seen;
  app sender{with(brief_timeout)};
  send_once_repaired(sender, orders, "fails once");
  app{with()}.send_batch(orders, numbered("m", 50));
  app workers{with()};
  auto listener = workers.listen(orders, [&](const std::string& payload, delivery& current) {
    if (payload == "fails once" && current.attempt() == 1)
      throw std::runtime_error{"once"};
    seen.add(payload);
  });
  {
    const alarm raised;
    // On a busy machine a send can time out before the broker has said why.
    eventually("a send to name the alarm", [&] {
      return (Contains("blocks publishers") && Contains("memory"))
          .match(failure_of(sender, orders + "-other", std::string(12 << 20, 'x')));
    });
    workers.start();
    seen.wait_for("m49");
    CHECK_NOTHROW(workers.status());
  }
  seen.wait_for("fails once");
  send_once_repaired(sender, orders, "after");
  seen.wait_for("after");
}

TEST_CASE_METHOD(sandbox, "a full queue that declines messages fails the send, and gets it later") {
  foreigner other;
  other.declare(orders,
                {number_field("x-max-length", 1), text_field("x-overflow", "reject-publish")});
  app sender{with(brief_timeout)};
  send_once_repaired(sender, orders, "first");
  eventually("a send to name the cause",
             [&] { return Contains("full").match(failure_of(sender, orders, "second")); });
  CHECK(other.take(orders).body == "first");
  send_once_repaired(sender, orders, "third");
}

TEST_CASE_METHOD(sandbox, "a full queue does not flood the groups beside it with copies") {
  foreigner other;
  app sender{with({{"messaging.timeout", "2s"}})};
  other.declare(orders + "@full",
                {number_field("x-max-length", 0), text_field("x-overflow", "reject-publish")});
  app patient{with()};
  patient.declare(orders, {.group = "full"});
  patient.declare(orders, {.group = "roomy"});
  CHECK_THROWS_AS(sender.send(orders, "x"), unavailable);
  CHECK(group_of(patient, "roomy").ready < 15);
}

TEST_CASE_METHOD(sandbox, "retries, delays, the outbox and the inbox come through a crash") {
  recorder seen;
  app app{with({{"db.url", "sqlite:shop.db"}, {"messaging.outbox.sweep", "100ms"}})};
  auto listener =
      app.listen(orders, {.group = "named", .deduplicate = true, .retry = {.backoff = 3s}},
                 [&](const std::string& payload, delivery& current) {
                   if (payload == "retried" && current.attempt() == 1)
                     throw std::runtime_error{"once"};
                   seen.add(payload);
                 });
  app.start();
  app.send(orders, "twice", {.id = "one"});
  app.send(orders, "retried");
  wait_until_retried(listener, 1);
  app.send(orders, "the retry is stored");
  seen.wait_for("the retry is stored");
  app.send(orders, "delayed", {.delay = 3s});
  mailroom::app{with({{"amqp.queue-type", "quorum"}})}.send(orders + "-new", "in a new queue");
  server::crash();
  app.transaction([&](transaction& tx) { tx.send(orders, "outbox"); });
  wait_until(app, condition::down);
  server::start();
  app.send(orders, "twice", {.id = "one"});
  for (const auto* payload : {"retried", "delayed", "outbox"})
    seen.wait_for(payload);
  app.send(orders, "last");
  CHECK(sorted(seen.wait_for("last")) ==
        texts{"delayed", "last", "outbox", "retried", "the retry is stored", "twice"});
  app.listen(orders + "-new", into(seen));
  seen.wait_for("in a new queue");
  wait_until_up(app);
}

TEST_CASE_METHOD(sandbox,
                 "the broker's limits on size and on time lose nothing, and wedge nothing") {
  const server::restorer restored;
  server::stop();
  server::start({"-rabbit", "max_message_size", "200000", "-rabbit", "consumer_timeout", "300",
                 "-rabbit", "channel_tick_interval", "100"});
  app app{with()};
  CHECK_THROWS_WITH(app.send_batch(orders, texts{"a", std::string(300'000, 'x'), "slow"}),
                    Contains("max_message_size") && Contains("200000"));
  CHECK(kept() == texts{"a", "slow"});
  foreigner{}.take(orders);

  recorder seen;
  auto listener = app.listen(orders, [&](const std::string& payload) {
    seen.add(payload);
    if (payload == "slow")
      eventually("the broker to take it back", [&] { return group_of(app).ready > 0; });
  });
  app.start();
  wait_until_handled(listener, 1);
  app.send(orders, "last");
  CHECK(std::ranges::count(seen.wait_for("last"), "slow") == 1);
}

TEST_CASE_METHOD(sandbox, "TLS checks the authority and the host, and shows our certificate") {
  const auto files = server::folder() + "/tls/";
  REQUIRE(run({{MAILROOM_CERTIFICATES, files}}).status == 0);
  const int port = listening_socket{"127.0.0.1", 0}.port();
  const server::restorer restored;
  server::stop();
  server::start({"-rabbit", "ssl_listeners", R"([{"127.0.0.1",)" + std::to_string(port) + "}]",
                 "-rabbit", "ssl_options",
                 R"([{cacertfile,")" + files + R"(ca.crt"},{certfile,")" + files +
                     R"(server.crt"},{keyfile,")" + files +
                     R"(server.key"},{verify,verify_peer},{fail_if_no_peer_cert,true}])"});
  const auto tls = [&](const std::string& host, const std::string& options) {
    return with({{"messaging.url", "amqps://mailroom:" + server::password() + "@" + host + ":" +
                                       std::to_string(port) + "?" + options}});
  };
  const auto refusal = [&](const settings& given) {
    app sender{given};
    return refusal_of(sender, orders);
  };
  const auto trust = "ca-file=" + files + "ca.crt";
  const auto own = "&cert-file=" + files + "client.pem";
  CHECK_THAT(refusal(tls("127.0.0.1", "ca-file=" + files + "other-ca.crt" + own)),
             Contains("not trusted"));
  CHECK_THAT(refusal(tls("localhost", trust + own)), Contains("hostname mismatch"));
  CHECK_THAT(refusal(tls("127.0.0.1", trust)), Contains("cert-file"));
  CHECK_THROWS_WITH(app{with(at(port).with(brief_timeout))}.send(orders, "x"),
                    Contains("amqps://"));

  recorder seen;
  app app{tls("127.0.0.1", trust + own)};
  app.listen(orders, into(seen));
  app.start();
  const auto payloads = numbered(std::string(300'000, 'x'), 40);
  app.send_batch(orders, payloads);
  CHECK((seen.wait_for_count(payloads.size()) == payloads));
}

} // namespace
} // namespace mailroom::test
