#pragma once

#include "client/durability.hpp"
#include "client/request.hpp"
#include "client/slot_map.hpp"

namespace mailroom::redis {

/// Runs requests on whichever servers hold their keys. For one thread; after a throw it must be
/// discarded.
class client {
public:
  client(server& whole, bool accepts_loss, instant deadline);

  void set_deadline(instant deadline) { deadline_ = deadline; }
  instant deadline() const { return deadline_; }
  bool is_cluster() const { return is_cluster_; }

  /// One pipeline a server. Gives each request a reply for each command. An error that passes by
  /// itself is thrown, and any other is left to the caller, since it may concern one key only.
  std::vector<replies> run(std::span<const request> requests);
  /// Throws any error.
  replies run(const request& only);

  /// For errors: the server that holds the key.
  std::string holder_of(std::string_view key) const;

private:
  struct errand;
  struct pipeline;

  client(server& whole, bool accepts_loss, instant deadline, node entrance);

  void check_version();

  node& node_at(const address& at);
  void send(pipeline& batch);
  void send(const errand& next, link& to) const;
  void receive(pipeline& batch);
  void accept(errand& sent, replies answers, const node& from);

  server& server_;
  durability durability_;
  instant deadline_;
  bool is_cluster_;
  slot_map slots_;
  std::map<address, node> nodes_;
  instant check_version_at_{};
};

} // namespace mailroom::redis
