#pragma once

#include "topology/idempotency.hpp"
#include "topology/outlet.hpp"

namespace mailroom::cli {

/// The server that a process's `http` components share.
class front_door {
public:
  /// Throws usage_error, or error if it cannot listen.
  explicit front_door(app& owner);

  /// `target` must outlive the app's server.
  http_server::route_id open(const blueprint& plan, broker& target);
  void start() { server_.start(); }
  void close(http_server::route_id route) { server_.remove(route); }

private:
  http_server server_;
  std::string token_;
  idempotency keys_;
};

} // namespace mailroom::cli
