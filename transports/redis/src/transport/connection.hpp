#pragma once

#include "client/server.hpp"
#include "transport/layout.hpp"
#include "transport/lease_book.hpp"
#include "transport/publish.hpp"

namespace mailroom::redis {

/// What the connections of one transport share.
struct broker {
  broker(const url& address, const settings& from);

  transports::terms terms;
  bool accepts_loss;
  redis::server server;
  layout names;
  lease_book leases;
  refusal_memory refusals;
};

std::unique_ptr<transports::connection> connect(broker& to, instant deadline,
                                                transports::waker wake);

} // namespace mailroom::redis
