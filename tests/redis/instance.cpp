#include "redis/instance.hpp"

#include <cstdlib>

#include "servers/proxy.hpp"

namespace mailroom::test {
namespace {

std::string server_program() {
  const char* newest = std::getenv("SERVER_BIN");
  return newest != nullptr && *newest != '\0' ? std::string{newest} + "/valkey-server"
                                              : "redis-server";
}

} // namespace

int free_port() {
  return listening_socket{"127.0.0.1", 1}.port();
}

instance::instance(const texts& lines, bool is_sentinel) {
  auto text = "bind 127.0.0.1\nport " + port + "\n";
  if (!is_sentinel)
    text += "appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\n";
  for (const auto& line : lines)
    text += line + "\n";
  command start{{server_program(), folder_.write("redis.conf", text)}, {}, folder_.path()};
  if (is_sentinel)
    start.args.emplace_back("--sentinel");
  process_.emplace(start).wait_for_line(is_sentinel ? "+monitor" : "Ready to accept");
}

std::string instance::cli(const texts& args) const {
  command call{{"redis-cli", "-h", "127.0.0.1", "-p", port}};
  call.args.insert(call.args.end(), args.begin(), args.end());
  if (!password.empty())
    call.env["REDISCLI_AUTH"] = password;
  auto printed = run(call).out;
  printed.erase(printed.find_last_not_of('\n') + 1);
  return printed;
}

bool instance::reports(const texts& args, const std::string& text) const {
  return cli(args).find(text) != std::string::npos;
}

void instance::await_report(const texts& args, const std::string& text) const {
  eventually(host() + " to report " + text, [&] {
    std::this_thread::sleep_for(20ms);
    return reports(args, text);
  });
}

void attach(const instance& replica, const instance& primary) {
  replica.cli({"REPLICAOF", "127.0.0.1", primary.port});
  primary.await_report({"INFO", "replication"}, "port=" + replica.port + ",state=online");
  replica.await_report({"INFO", "replication"}, "master_link_status:up");
}

cluster::cluster() {
  constexpr std::array starts{0, 5461, 10922, 16384};
  for (int index = 0; index < 3; ++index) {
    const auto bus = std::to_string(free_port());
    const auto& added = nodes.emplace_back(texts{"cluster-enabled yes", "cluster-port " + bus});
    added.cli({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(index + 1)});
    added.cli({"CLUSTER", "ADDSLOTSRANGE", std::to_string(starts.at(index)),
               std::to_string(starts.at(index + 1) - 1)});
    for (int earlier = 0; earlier < index; ++earlier)
      nodes[earlier].cli({"CLUSTER", "MEET", "127.0.0.1", added.port, bus});
  }
  for (const auto& node : nodes)
    node.await_report({"CLUSTER", "INFO"}, "cluster_state:ok");
}

void cluster::migrate(const std::string& key, const std::function<void()>& between) const {
  const auto slot = nodes[0].cli({"CLUSTER", "KEYSLOT", key});
  std::size_t owner = 0;
  while (nodes.at(owner).reports({"EXISTS", key}, "MOVED"))
    ++owner;
  const auto& source = nodes[owner];
  const auto& target = nodes[(owner + 1) % nodes.size()];
  const auto target_id = target.cli({"CLUSTER", "MYID"});
  REQUIRE(target.cli({"CLUSTER", "SETSLOT", slot, "IMPORTING", source.cli({"CLUSTER", "MYID"})}) ==
          "OK");
  REQUIRE(source.cli({"CLUSTER", "SETSLOT", slot, "MIGRATING", target_id}) == "OK");
  for (std::string next; !(next = source.cli({"CLUSTER", "GETKEYSINSLOT", slot, "1"})).empty();) {
    REQUIRE(source.cli({"MIGRATE", "127.0.0.1", target.port, next, "0", "10000"}) == "OK");
    between();
  }
  for (const auto* node : {&target, &source, &nodes[(owner + 2) % nodes.size()]})
    REQUIRE(node->cli({"CLUSTER", "SETSLOT", slot, "NODE", target_id}) == "OK");
}

steady_sender::steady_sender(app& sender, const std::string& destination)
    : thread_{[this, &sender, destination](const std::stop_token& stop) {
        for (int round = 0; !stop.stop_requested(); ++round) {
          const auto key = "r" + std::to_string(round) + "-";
          try {
            sender.send_batch(destination, interleaved({key}, 10));
            for (auto& payload : numbered(key, 10))
              confirmed_.add(std::move(payload));
          } catch (const error& cause) {
            failures.add(cause.what());
          }
          std::this_thread::sleep_for(2ms);
        }
      }} {}

texts steady_sender::finish() {
  thread_ = {};
  return confirmed_.items();
}

} // namespace mailroom::test
