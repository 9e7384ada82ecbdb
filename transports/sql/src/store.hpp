#pragma once

#include "poller.hpp"
#include "room.hpp"

namespace mailroom::sql {

/// What all the connections to one database share.
struct store {
  store(std::unique_ptr<database> engine, const settings& from)
      : engine{std::move(engine)}, terms{from}, timeout{from.time("mailroom.messaging.timeout")},
        claim_time{from.time("mailroom.messaging.inbox.stagnation")},
        mark_time{from.time("mailroom.messaging.inbox.ttl")} {}

  std::unique_ptr<database> engine;
  transports::terms terms;
  duration timeout;
  duration claim_time;
  duration mark_time;
  poller::local_sends sends;
  sql::room room;
};

} // namespace mailroom::sql
