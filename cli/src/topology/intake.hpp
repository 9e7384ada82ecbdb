#pragma once

#include "topology/idempotency.hpp"
#include "topology/outlet.hpp"

#include <mailroom/console.hpp>

namespace mailroom::cli {

/// What a process's `http` components share, on the console's server.
class front_door {
public:
  /// Throws if there is no token to be had.
  front_door(app& owner, mailroom::console& host);

  /// `target` must outlive the app's server.
  http_server::route_id open(const blueprint& plan, broker& target);
  void start() { console_.start(); }
  void close(http_server::route_id route) { console_.server().remove(route); }

private:
  mailroom::console& console_;
  std::string token_;
  idempotency keys_;
};

} // namespace mailroom::cli
