// Records as other clients see them, settings, refusals, security and outages.

#include <atomic>
#include <csignal>
#include <fstream>

#include "kafka/foreigner.hpp"
#include "servers/proxy.hpp"
#include "servers/server.hpp"

namespace mailroom::test {
namespace {

std::string text_of(const std::string& path) {
  return {std::istreambuf_iterator<char>{std::ifstream{path}.rdbuf()}, {}};
}

TEST_CASE_METHOD(sandbox, "a key goes to the partition that Java picks, with Kafka's own fields") {
  const auto own = "messaging.destinations." + orders + ".kafka.";
  app app{with({{own + "partitions", "10"}, {own + "type-id", "shop.Order"}})};
  const auto id = app.send(orders, "4", {.key = "354afe16-939a-4ea8-8e17-8bb0840b6886"});
  app.send(orders, "5",
           {.key = "f562ac3b-2224-4e25-a0ab-56094e10c239", .headers = {{"__TypeId__", "refund"}}});
  auto records = foreigner::read(orders, 2);
  std::ranges::sort(records, {}, &foreigner::record::value);
  CHECK(records[0].partition == 4);
  CHECK(records[0].key == "354afe16-939a-4ea8-8e17-8bb0840b6886");
  CHECK(records[0].headers ==
        decltype(records[0].headers){{"mailroom-id", id}, {"__TypeId__", "shop.Order"}});
  CHECK(records[1].partition == 5);
  CHECK(records[1].headers["__TypeId__"] == "refund");
}

TEST_CASE_METHOD(sandbox, "a foreign tombstone with a null header is delivered, and keeps its id") {
  foreigner sender;
  sender.create(orders, 1);
  sender.send(orders, {{.key = "gone", .headers = {{"null", std::nullopt}}}, {.value = "next"}});
  recorder<message> seen;
  app app{with()};
  const auto listener = app.listen(orders, [&](const message& got) {
    if (seen.add(got) == 1)
      throw std::runtime_error{"once"};
  });
  app.start();
  const auto all = seen.wait_for_count(3);
  CHECK(payloads_of(all) == texts{"", "next", ""});
  CHECK(all[2].key() == "gone");
  CHECK(all[2].headers() == header_map{{"null", ""}});
  CHECK(all[2].id() == all[0].id());
  CHECK(all[1].id() != all[0].id());
}

TEST_CASE_METHOD(sandbox, "each codec is written and read") {
  const std::string wordy(50'000, 'a');
  texts expected;
  for (const std::string codec : {"gzip", "snappy", "lz4", "zstd"}) {
    const auto log = server::folder() + "/data/" + orders + "-0/00000000000000000000.log";
    const auto before = text_of(log).size();
    app{with({{"messaging.kafka.properties.compression.type", codec}})}.send(orders, codec + wordy);
    const auto added = text_of(log).size() - before;
    CHECK((added > 0 && added < wordy.size() / 10));
    foreigner{{{"compression.type", codec}}}.send(orders, {{codec + wordy}});
    expected.insert(expected.end(), 2, codec + wordy);
  }
  CHECK((kept() == expected));
  const auto records = foreigner::read(orders, expected.size());
  CHECK(std::ranges::equal(records, expected, {}, [](auto& read) { return *read.value; }));
}

TEST_CASE_METHOD(sandbox, "the records of an aborted transaction are not delivered") {
  foreigner sender{{{"transactional.id", orders}}};
  sender.create(orders, 1);
  sender.send_in_transaction(orders, "aborted", false);
  sender.send_in_transaction(orders, "committed", true);
  recorder seen;
  app app{with()};
  app.listen(orders, into(seen));
  app.start();
  CHECK(seen.wait_for("committed") == texts{"committed"});
  wait_until_drained(app);
}

TEST_CASE_METHOD(sandbox, "a record that is too large is refused by name, and no other with it") {
  foreigner{}.create(orders, 1, {{"max.message.bytes", "20000"}});
  app sender{with({{"messaging.kafka.max-record-size", "100KiB"}})};
  CHECK_THROWS_WITH(sender.send(orders, std::string(101'000, 'x')),
                    Contains("dead letter") && Contains("kafka.max-record-size"));
  const auto fitting = numbered(std::string(9000, 'x'), 20);
  auto payloads = fitting;
  payloads.insert(payloads.begin() + 3, std::string(30'000, 'x'));
  CHECK_THROWS_WITH(sender.send_batch(orders, payloads), Contains("max.message.bytes (20000)"));
  CHECK((kept() == fitting));
}

TEST_CASE_METHOD(sandbox, "a topic that cannot be made is named, with the cause") {
  app forbidden{with({{"messaging.kafka.create-topics", "false"}})};
  CHECK_THROWS_WITH(forbidden.send(orders, "x"), Contains(orders) && Contains("create-topics"));
  CHECK_THROWS_WITH(app{with({{"messaging.kafka.replicas", "3"}})}.send(orders, "x"),
                    Contains("replica"));
  CHECK_FALSE(foreigner{}.has_topic(orders));

  app app{with()};
  app.send(orders + ".a", "x");
  CHECK_THROWS_WITH(app.send(orders + "_a", "x"), Contains("collides"));
  for (const auto* ending : {".retry.workers", ".retry", ".dlq.removed", "--3a"})
    CHECK_THROWS_AS(app.send(orders + ending, "x"), usage_error);
  app.send(orders + ":a", "x");
  CHECK(status_of(app, orders + ":a").kept == 1);
}

TEST_CASE_METHOD(sandbox, "properties are checked, and their values stay hidden") {
  const std::string family = "messaging.kafka.properties.";
  const auto opening = [&](const std::string& name, const std::string& value) {
    transports::open(with({{family + name, value}}));
  };
  CHECK_THROWS_WITH(opening("lingr.ms", "1"), Contains("lingr.ms"));
  CHECK_THROWS_WITH(opening("linger.ms", "soon"), Contains(family + "linger.ms"));
  CHECK_THROWS_WITH(opening("enable.auto.commit", "true"), Contains("mailroom sets this"));
  const auto secret = family + "ssl.key.password";
  CHECK(with({{secret, "hunter2"}}).describe("mailroom." + secret).value == "***");

  auto sending = peer({"send"}, {{"log.level", "warn"}});
  sending.input = "x\n";
  sending.env = {{"SPRING_KAFKA_PRODUCER_ACKS", "1"},
                 {"SPRING_KAFKA_PROPERTIES_SASL_JAAS_CONFIG", "for Java alone"},
                 {"SPRING_KAFKA_PROPERTIES_PARTITION_ASSIGNMENT_STRATEGY", "a.JavaClass"}};
  const auto sent = run(sending);
  CHECK(sent.out == "sent x\n");
  CHECK_THAT(sent.err, Contains("spring.kafka.producer.acks is passed over"));
  for (const auto* variable : {"SPRING_KAFKA_PRODUCER_PROPERTIES_COMPRESSION_TYPE",
                               "MAILROOM_MESSAGING_KAFKA_PROPERTIES_COMPRESSION_TYPE"}) {
    sending.env = {{variable, "rar"}};
    CHECK_THAT(run(sending).err, Contains("\"rar\""));
  }
}

TEST_CASE_METHOD(sandbox, "a property that raises the size of sends does not stop listeners") {
  check_round_trip(*this, with({{"messaging.kafka.properties.message.max.bytes", "9000000"}}));
}

TEST_CASE_METHOD(sandbox, "a broker that falls silent costs a send no more than its timeout") {
  app sender{with(brief_timeout)};
  send_once_repaired(sender, orders, "before");
  const auto pid = std::stoi(run({{std::getenv("SERVER_CONTROL"), "pid"}}).out);
  ::kill(pid, SIGSTOP);
  CHECK_NOTHROW(check_times_out(sender, orders));
  ::kill(pid, SIGCONT);
  send_once_repaired(sender, orders, "after");
  CHECK(kept().back() == "after");
}

TEST_CASE_METHOD(sandbox, "a crash of the broker loses nothing, with an outbox and an inbox") {
  recorder seen;
  gate finish;
  std::atomic<bool> has_failed = false;
  app app{with({{"db.url", "sqlite:shop.db"},
                {"messaging.timeout", "1s"},
                {"messaging.db.poll", "50ms"},
                {"messaging.outbox.sweep", "200ms"},
                {"messaging.kafka.partitions", "2"}})};
  app.listen(orders, {.deduplicate = true}, [&](const std::string& payload) {
    // The crash may cost the record of the attempt, and the duplicate has attempts of its own.
    if (payload == "fails" && !has_failed.exchange(true)) {
      seen.add("running");
      finish.wait();
      throw std::runtime_error{"once"};
    }
    seen.add(payload);
  });
  app.start();
  send_once_repaired(app, orders + "-warm", "x");
  app.transaction([&](transaction& tx) { tx.send(orders, "fails", {.id = "once"}); });
  seen.wait_for("running");

  server::crash();
  finish.open();
  CHECK_THAT(wait_until(app, condition::down), Contains("Kafka"));
  app.transaction([&](transaction& tx) {
    tx.send(orders, "fails", {.id = "once"});
    tx.send(orders, "during");
  });
  server::start();
  seen.wait_for("during");
  seen.wait_for("fails");
  wait_until_up(app);
  wait_until_drained(app);
  CHECK(sorted(seen.items()) == texts{"during", "fails", "running"});
}

/// Adds a listener with TLS and SASL. Only `guest` lacks any right.
int restart_with_security(const std::string& certificates) {
  REQUIRE(run({{MAILROOM_CERTIFICATES, certificates}}).status == 0);
  std::ofstream{certificates + "/server.pem"} << text_of(certificates + "/server.key")
                                              << text_of(certificates + "/server.crt");
  const int port = listening_socket{"127.0.0.1", 1}.port();
  const auto listeners =
      starting_with("listeners=", lines_of(text_of(server::folder() + "/server.properties")));
  const auto login = [](const std::string& mechanism, const std::string& module) {
    return "listener.name.sasl_ssl." + mechanism +
           ".sasl.jaas.config=org.apache.kafka.common.security." + module + ";";
  };
  texts options;
  for (const auto& next :
       texts{listeners.at(0) + ",SASL_SSL://127.0.0.1:" + std::to_string(port),
             "ssl.keystore.type=PEM", "ssl.keystore.location=" + certificates + "/server.pem",
             "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
             login("plain", R"(plain.PlainLoginModule required user_ada="pw" user_guest="pw")"),
             login("scram-sha-256", "scram.ScramLoginModule required"),
             login("scram-sha-512", "scram.ScramLoginModule required"),
             "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
             "super.users=User:ANONYMOUS;User:ada;User:scram"})
    options.insert(options.end(), {"--override", next});
  server::stop();
  server::start(options);
  return port;
}

// It leaves the broker as it set it up, which other tests do not notice.
TEST_CASE_METHOD(sandbox, "TLS verifies the broker, and SASL and rights refuse by name") {
  const auto certificates = server::folder() + "/certificates";
  const auto port = std::to_string(restart_with_security(certificates));
  const auto as = [&](const std::string& account, const std::string& options = "",
                      const std::string& authority = "ca", const std::string& host = "127.0.0.1") {
    return with({{"messaging.url", "kafkas://" + account + "@" + host + ":" + port + "?ca-file=" +
                                       certificates + "/" + authority + ".crt" + options}});
  };
  const auto refusal_with = [&](const settings& given) -> std::string {
    try {
      app{given}.send(orders + "-missing", "refused");
    } catch (const error& refusal) {
      return refusal.what();
    }
    return "accepted";
  };

  check_round_trip(*this, as("ada:pw"));
  for (const std::string mechanism : {"SCRAM-SHA-256", "scram-sha-512"}) {
    const auto scram = as("scram:scram-secret", "&sasl.mechanism=" + mechanism);
    if (std::getenv("SERVER_NEWEST") == std::string{"true"})
      CHECK_THAT(refusal_with(scram), Contains("librdkafka 2.6.1") || Contains("accepted"));
    else
      check_round_trip(*this, scram);
  }
  CHECK_THAT(refusal_with(as("ada:hunter2")), Contains("password") && !Contains("hunter2"));
  CHECK_THAT(refusal_with(as("ada:pw", "", "other-ca")), Contains("ca-file"));
  CHECK_THAT(refusal_with(as("ada:pw", "", "ca", "localhost")), Contains("ca-file"));
  CHECK_THAT(refusal_with(as("guest:pw")), Contains("grant this user"));
}

} // namespace
} // namespace mailroom::test
