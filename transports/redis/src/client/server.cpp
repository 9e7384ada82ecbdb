#include "client/server.hpp"

#include "client/request.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom::redis {

std::string_view info_field(std::string_view info, std::string_view name) {
  const auto start = info.find(fmt::format("\n{}:", name));
  const auto rest = start == std::string_view::npos ? "" : info.substr(start + name.size() + 2);
  return rest.substr(0, rest.find('\r'));
}

namespace {

int occurrences(std::string_view part, std::string_view text) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

/// A primary that is cut off only suspects its replicas (`fail?`); `fail` takes a majority.
int living_replicas(link& to, instant deadline) {
  const std::string own_id{to.call({"CLUSTER", "MYID"}, deadline).text};
  const auto nodes = to.call({"CLUSTER", "NODES"}, deadline).text;
  return occurrences("slave " + own_id, nodes) + occurrences("slave,fail? " + own_id, nodes);
}

} // namespace

server_facts::server_facts(link& to, instant deadline) {
  const auto info = to.call({"INFO"}, deadline).text;
  const auto value_of = [info](std::string_view name) { return info_field(info, name); };
  if (value_of("loading") == "1")
    throw unavailable{fmt::format("{} is loading its data; wait until it has started", to.name())};
  major_version = to_number<int>(value_of("redis_version"));
  is_sentinel = value_of("redis_mode") == "sentinel" || value_of("server_mode") == "sentinel";
  is_cluster = value_of("cluster_enabled") == "1";
  is_primary = value_of("role") == "master";
  appends = value_of("aof_enabled") == "1";
  // A client that only copies the data, as for a backup, has no port.
  replicas = occurrences(",state=online", info) - occurrences(",port=0,state=online", info);
  had_replica = replicas > 0 || value_of("repl_backlog_active") == "1";
  eviction_policy = value_of("maxmemory_policy");
  run_id = value_of("run_id");
  heirs = is_cluster && is_primary ? living_replicas(to, deadline) : 0;
}

server::server(const url& location) : dial_{location}, hosts_{dial_.hosts()} {
  if (dial_.sentinel_primary())
    sentinels_.emplace(dial_);
}

node server::open(const address& at, std::vector<std::stop_token> stops, instant deadline) const {
  auto opened = dial_.open(at, std::move(stops), deadline);
  const server_facts facts{*opened, deadline};
  if (facts.is_sentinel)
    throw needs_repair{fmt::format("{} is a Sentinel; add ?sentinel=NAME to the URL, with the name "
                                   "of the primary",
                                   opened->name())};
  if (facts.major_version < 7)
    throw needs_repair{
        fmt::format("{} is older than version 7; use Redis 7 or Valkey", opened->name())};
  if (!facts.is_primary && !facts.is_cluster)
    throw unavailable{fmt::format("{} is a replica; wait for the failover to end, or name the "
                                  "primary",
                                  opened->name())};
  return {at, std::move(opened), facts};
}

node server::enter(const std::stop_token& stop, instant deadline) {
  if (sentinels_) {
    const auto primary = sentinels_->find(stop, deadline);
    return open(primary.at, {stop, primary.deposed}, deadline);
  }
  std::optional<node> entered;
  hosts_.try_each(deadline,
                  [&](const address& host, instant share) { entered = open(host, {stop}, share); });
  return std::move(*entered);
}

} // namespace mailroom::redis
