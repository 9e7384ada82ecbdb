// More than one server: replicas, Sentinel and Cluster.

#include <csignal>

#include "redis/instance.hpp"

namespace mailroom::test {
namespace {

TEST_CASE("a send waits for a replica") {
  const instance primary{{"appendonly no"}};
  const instance replica{{"appendonly no"}};
  attach(replica, primary);
  const sandbox box{"redis://" + replica.host() + "," + primary.host()};
  app patient{box.with()};
  patient.send(box.orders, "copied");
  CHECK(replica.cli({"XLEN", box.orders}) == "1");

  app hasty{box.with({{"messaging.url", primary.url()}, {"messaging.timeout", "1s"}})};
  replica.signal(SIGSTOP);
  auto waiting = patient.send_async(box.orders, "waits");
  CHECK_THROWS_WITH(hasty.send(box.orders, "unconfirmed"), Contains("replica"));
  CHECK(waiting.wait_for(0s) == std::future_status::timeout);
  replica.signal(SIGCONT);
  CHECK_NOTHROW(waiting.get());
}

TEST_CASE("a primary that has lost its replica takes no sends until it is told to") {
  const bool appends = GENERATE(true, false);
  const instance primary{{appends ? "appendonly yes" : "appendonly no"}};
  const instance replica;
  attach(replica, primary);
  const sandbox box{primary.url()};
  app sender{box.with({{"messaging.timeout", "2s"}})};
  sender.send(box.orders, "before");
  replica.cli({"REPLICAOF", "NO", "ONE"});
  primary.await_report({"INFO", "replication"}, "connected_slaves:0");
  CHECK_THROWS_WITH(sender.send(box.orders, "alone"), Contains("no replica"));
  if (appends) {
    // The replica may have been promoted by hand, which an app that starts now must know too.
    app later{box.with({{"messaging.timeout", "2s"}})};
    CHECK_THROWS_WITH(later.send(box.orders, "alone"), Contains("mailroom:1:replicated"));
    primary.cli({"DEL", "mailroom:1:replicated"});
    send_once_repaired(sender, box.orders, "alone");
    return;
  }

  recorder seen;
  app late{box.with()};
  late.listen(box.orders, into(seen));
  late.start();
  seen.wait_for("before");
  attach(replica, primary);
  CHECK_NOTHROW(late.send(box.orders, "safe again"));
}

TEST_CASE("Sentinel: nothing confirmed is lost in a failover") {
  enum class ending { crash, freeze, order };
  const auto cause = GENERATE(ending::crash, ending::freeze, ending::order);
  CAPTURE(cause);
  const texts locked{"requirepass data", "masterauth data"};
  std::array servers{instance{locked}, instance{locked}, instance{locked}};
  for (auto& each : servers)
    each.password = "data";
  // With one replica only, sends would wait some 10 s for the old primary to become the next.
  attach(servers[1], servers[0]);
  if (cause == ending::order)
    attach(servers[2], servers[0]);
  instance sentinel{{"requirepass watch",
                     "sentinel monitor main 127.0.0.1 " + servers[0].port + " 1",
                     "sentinel auth-pass main data", "sentinel down-after-milliseconds main 1000"},
                    true};
  sentinel.password = "watch";
  sentinel.await_report({"SENTINEL", "REPLICAS", "main"}, "master-link-status\nok");

  const instance gone;
  gone.signal(SIGKILL);
  const auto hosts = "redis://:data@" + gone.host() + "," + sentinel.host();
  const sandbox box{hosts + "?sentinel=main&sentinel-password=watch"};
  recorder seen;
  // With this timeout, a call that waited for a frozen primary would outlast the test.
  app app{box.with({{"messaging.timeout", "5m"}, {"messaging.lease", "1s"}})};
  app.listen(box.orders, into(seen));
  app.start();
  steady_sender traffic{app, box.orders};
  traffic.wait_for_more();

  if (cause == ending::order)
    sentinel.await_report({"SENTINEL", "FAILOVER", "main"}, "OK");
  else
    servers[0].signal(cause == ending::crash ? SIGKILL : SIGSTOP);
  eventually("the failover", [&] {
    std::this_thread::sleep_for(50ms);
    return !sentinel.reports({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"}, servers[0].port);
  });
  sentinel.await_report({"SENTINEL", "REPLICAS", "main"}, servers[0].host());
  traffic.wait_for_more();
  const auto confirmed = sorted(traffic.finish());
  app.send(box.orders, "last");
  seen.wait_for("last");
  box.wait_until_drained(app);
  CHECK(traffic.failures.items().empty());
  CHECK(std::ranges::includes(distinct(seen.items()), confirmed));
  CHECK(std::ranges::includes(distinct(box.kept()), confirmed));
}

TEST_CASE("Sentinel: a wrong name, password or kind of URL is refused with the cause") {
  const instance primary;
  const instance sentinel{
      {"requirepass watch", "sentinel monitor main 127.0.0.1 " + primary.port + " 1"}, true};
  const sandbox box{primary.url()};
  const auto refusal_at = [&](const std::string& url) {
    app sender{box.with({{"messaging.url", url}})};
    return refusal_of(sender, box.orders);
  };
  CHECK_THAT(refusal_at(sentinel.url() + "?sentinel=main"), Contains("sentinel-password"));
  CHECK_THAT(refusal_at(sentinel.url() + "?sentinel=main&sentinel-password=hush"),
             Contains("sentinel-password") && !Contains("hush"));
  CHECK_THAT(refusal_at(sentinel.url() + "?sentinel=mian&sentinel-password=watch"),
             Contains("no primary called 'mian'"));
  CHECK_THAT(refusal_at("redis://:watch@" + sentinel.host()), Contains("?sentinel=NAME"));
  check_round_trip(
      box, box.with({{"messaging.url", sentinel.url() + "?sentinel=main&sentinel-password-file=" +
                                           box.folder.write("password", "watch\n")}}));
}

TEST_CASE("Cluster: a slot migrates under traffic, with nothing lost, repeated or reordered") {
  const cluster servers;
  const sandbox box{servers.url()};
  recorder plain;
  recorder ordered;
  app app{box.with()};
  app.listen(box.orders, into(plain));
  app.listen(box.orders, {.group = "ordered", .ordered = true}, into(ordered));
  app.start();
  steady_sender traffic{app, box.orders};
  for (int moves = 0; moves < 3; ++moves) {
    traffic.wait_for_more();
    servers.migrate(box.orders, [&] { traffic.wait_for_more(); });
  }
  traffic.wait_for_more();
  const auto confirmed = traffic.finish();
  CHECK(traffic.failures.items().empty());
  CHECK((plain.wait_for_count(confirmed.size()) == confirmed));
  CHECK((sorted(ordered.wait_for_count(confirmed.size())) == sorted(confirmed)));

  for (const auto& name : numbered("spread", 30))
    app.send(name, "x");
  CHECK(app.status().size() == 31);
  for (const auto& node : servers.nodes)
    CHECK_FALSE(node.cli({"KEYS", "spread*"}).empty());
}

TEST_CASE("Cluster: no send is confirmed that a promoted replica would lack") {
  const cluster servers;
  const sandbox box{servers.url()};
  const auto& primary = *std::ranges::find_if(servers.nodes, [&](const instance& node) {
    return !node.reports({"EXISTS", box.orders}, "MOVED");
  });
  const auto bus = std::to_string(free_port());
  const instance replica{
      {"cluster-enabled yes", "cluster-port " + bus, "cluster-node-timeout 1000"}};
  const auto primary_id = primary.cli({"CLUSTER", "MYID"});
  for (const auto& node : servers.nodes) {
    node.cli({"CONFIG", "SET", "cluster-node-timeout", "1000", "repl-diskless-sync-delay", "0"});
    node.cli({"CLUSTER", "MEET", "127.0.0.1", replica.port, bus});
  }
  replica.await_report({"CLUSTER", "REPLICATE", primary_id}, "OK");
  for (const auto& node : servers.nodes)
    node.await_report({"CLUSTER", "NODES"}, "slave " + primary_id);
  replica.await_report({"INFO", "replication"}, "master_link_status:up");
  primary.await_report({"INFO", "replication"}, "state=online");
  app patient{box.with()};
  patient.send(box.orders, "first");

  // A wrong password keeps the replica in the cluster, and out of step.
  replica.cli({"CONFIG", "SET", "masterauth", "wrong"});
  primary.cli({"CLIENT", "KILL", "TYPE", "replica"});
  app hasty{box.with({{"messaging.timeout", "500ms"}})};
  CHECK_THROWS_WITH(hasty.send(box.orders, "alone"), Contains("no replica"));

  primary.signal(SIGKILL);
  replica.await_report({"INFO", "replication"}, "role:master");
  patient.send(box.orders, "after");
  CHECK(box.kept() == texts{"first", "after"});
}

TEST_CASE("Cluster: the conformance suite passes", "[.][conformance]") {
  const cluster servers;
  const auto result =
      run({{MAILROOM_CONFORMANCE_PROGRAM}, {{"MAILROOM_MESSAGING_URL", servers.url()}}}, 10min);
  INFO(result.out << result.err);
  CHECK(result.status == 0);
}

} // namespace
} // namespace mailroom::test
