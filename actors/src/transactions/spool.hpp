#pragma once

#include "connections/request_queue.hpp"
#include "transactions/sweeper.hpp"

namespace mailroom::detail {

/// An outbox in a local file, which every send goes through.
struct spool {
  /// Null unless `mailroom.messaging.spool` is set. Throws usage_error.
  static std::shared_ptr<transports::transport> open_file(const settings& from);

  spool(supervision_tree& tree, const sweeper::setup& parts);

  request_queue writes;
  sweeper forwarder;
};

} // namespace mailroom::detail
