#pragma once

#include "client/sentinels.hpp"

namespace mailroom::redis {

/// A field of the answer to INFO, or empty.
std::string_view info_field(std::string_view info, std::string_view name);

/// What INFO tells. CONFIG would tell more, but managed servers forbid it.
struct server_facts {
  server_facts(link& to, instant deadline);

  instant learned_at = steady_now();
  int major_version = 0;
  bool is_sentinel = false;
  bool is_cluster = false;
  bool is_primary = false;
  bool appends = false;
  int replicas = 0; // Those that are in step.
  bool had_replica = false;
  int heirs = 0; // The replicas that the cluster could promote, in step or not.
  std::string run_id;
  std::string eviction_policy;
};

/// A link to one server that holds data.
struct node {
  address at;
  std::unique_ptr<redis::link> link;
  server_facts facts;
  std::optional<bool> had_standby{}; // Since it started, as far as any client has seen.
};

/// What one URL names: a server, the primary that Sentinels name, or a cluster. It outlives its
/// clients and subscribers, and any thread may use it.
class server {
public:
  /// Throws usage_error.
  explicit server(const url& location);

  const std::string& database() const { return dial_.database(); }

  /// The primary, or any node of a cluster.
  node enter(const std::stop_token& stop, instant deadline);
  /// A node that the cluster has named.
  node open_member(const address& at, instant deadline) { return open(at, {}, deadline); }
  /// Keeps it as a way in, for when the hosts of the URL are gone.
  void note_member(const address& at) { hosts_.add(at); }

  /// Null if the URL names none.
  redis::sentinels* sentinels() { return sentinels_ ? &*sentinels_ : nullptr; }

private:
  node open(const address& at, std::vector<std::stop_token> stops, instant deadline) const;

  dialer dial_;
  host_list hosts_;
  std::optional<redis::sentinels> sentinels_;
};

} // namespace mailroom::redis
