// What lies in the topics: ours from the first release, other clients', and a lost node's.

#include <csignal>

#include "fixtures/wire.hpp"
#include "kafka/foreigner.hpp"
#include "servers/nodes.hpp"

namespace mailroom::test {
namespace {

foreigner::record record_of(const std::string& value, const std::string& key,
                            const header_map& headers) {
  return {value, key.empty() ? foreigner::bytes{} : key, {headers.begin(), headers.end()}};
}

TEST_CASE_METHOD(sandbox, "write Kafka's fixture", "[.fixture]") {
  wire::write_sample(*this);
  wire::dump all;
  const std::map<std::string, std::size_t> sizes{{orders, 4},
                                                 {orders + ".dlq", 1},
                                                 {orders + ".retry.shipping", 1},
                                                 {orders + ".retry.workers", 0}};
  for (const auto& [topic, size] : sizes) {
    all.push_back({"topic", {{"name", topic}}});
    for (const auto& next : foreigner::read(topic, size)) {
      all.push_back(
          {"record",
           {{"topic", topic}, {"key", next.key.value_or("")}, {"value", next.value.value_or("")}}});
      for (const auto& [name, value] : next.headers)
        all.back().headers[name] = value.value_or("");
    }
    for (const char* group : {"shipping", "workers"})
      if (const auto [offset, text] = foreigner{{{"group.id", group}}}.commit_of(topic);
          offset >= 0)
        all.push_back({"commit",
                       {{"topic", topic},
                        {"group", group},
                        {"offset", std::to_string(offset)},
                        {"metadata", text}}});
  }
  wire::save(all, orders);
}

TEST_CASE_METHOD(sandbox, "what version 1 left on Kafka is read whole, also with fields added") {
  const std::string added = GENERATE("", ";colour=red");
  foreigner other;
  for (const auto& next : wire::load("v1/kafka.txt", orders)) {
    if (next.kind == "topic")
      other.create(next["name"], 1);
    else if (next.kind == "record")
      other.send(next["topic"], {record_of(next["value"], next["key"], next.headers)});
    else
      foreigner{{{"group.id", next["group"]}}}.commit(next["topic"], std::stoll(next["offset"]),
                                                      next["metadata"] + added);
  }
  wire::check_sample(*this);
}

TEST_CASE_METHOD(sandbox, "foreign and corrupt records stall no partition, and none is dropped") {
  foreigner other;
  other.create(orders, 1);
  wire::check_foreign_entries(*this, [&](const std::string& payload, const header_map& headers) {
    other.send(orders, {record_of(payload, "", headers)});
  });
}

TEST_CASE_METHOD(sandbox, "a batch that is damaged on the broker's disk becomes a dead letter") {
  app app{with()};
  for (const char* payload : {"before", "damaged", "after"})
    app.send(orders, payload);
  {
    std::fstream log{server::folder() + "/data/" + orders + "-0/00000000000000000000.log"};
    const std::string stored{std::istreambuf_iterator{log}, {}};
    REQUIRE(log.seekp(static_cast<std::streamoff>(stored.find("damaged"))).put('D').flush());
  }
  recorder seen;
  const auto listener = app.listen(orders, into(seen));
  app.start();
  CHECK(seen.wait_for("after") == texts{"before", "after"});
  wait_until_dead(listener, 1);
  CHECK_THAT(error_of(app.dead_letters(orders).list(), ""), Contains("offset 1"));
  // Or the broker would cut the log there after the next crash.
  app.stop();
  foreigner{}.drop(orders);
}

TEST_CASE_METHOD(sandbox, "a topic that is made again and regrown unseen is read from its start") {
  foreigner other;
  other.create(orders, 1);
  other.send(orders, std::vector(5, foreigner::record{"old"}));
  process worker{peer({"listen"}, {{"messaging.lease", "20s"}})};
  worker.wait_for_line("settled 1");
  eventually("all to be committed", [&] {
    return foreigner{{{"group.id", "workers"}}}.committed(orders) == 5;
  });
  worker.signal(SIGSTOP);
  other.drop(orders);
  eventually("the topic to go", [&] { return !other.has_topic(orders); });
  app{with()}.send_batch(orders, numbered("new", 7));
  worker.signal(SIGCONT);
  for (const auto& payload : numbered("done new", 7))
    worker.wait_for_line(payload);
}

// This needs `scripts/with-server kafka-cluster`.
TEST_CASE_METHOD(sandbox, "a topic made while a node is lost still has three replicas",
                 "[.cluster]") {
  foreigner other;
  const server::lost_node lost{3};
  eventually("the loss to be known", [&] { return other.count_brokers() == 2; });
  app{with()}.send(orders, "meanwhile");
  CHECK(other.config_of(orders, "min.insync.replicas") == "2");
  CHECK(kept() == texts{"meanwhile"});
}

} // namespace
} // namespace mailroom::test
