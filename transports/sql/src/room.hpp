#pragma once

#include <mailroom/sql/database.hpp>

#include <atomic>

namespace mailroom::sql {

/// A full database still lets a sender connect, which would pass for a recovery. So after a batch
/// has failed for good, an empty one tries whether as many bytes can be written now.
class room {
public:
  using batch = std::span<const transports::publication* const>;
  using writer = std::vector<transports::refusal> (*)(session&, batch);

  /// Runs `write` in a transaction.
  std::vector<transports::refusal> publish(session& link, batch sends, writer write);

private:
  std::atomic<std::size_t> lacking_ = 0;
};

} // namespace mailroom::sql
