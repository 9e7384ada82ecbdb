#pragma once

#include "client/server.hpp"

namespace mailroom::redis {

inline constexpr std::string_view accept_loss_setting = "mailroom.redis.accept-loss";

/// When a write counts as safe.
class durability {
public:
  durability(const server& whole, bool accepts_loss)
      : server_{whole}, accepts_loss_{accepts_loss} {}

  /// Throws needs_repair for a server that is set up to lose data.
  void vet(const node& checked) const;
  /// Whether the next write must reach a replica. Throws if it must, and there is none.
  bool needs_replica(node& target, instant deadline) const;

  /// Follows the writes of a pipeline. Its reply goes to `await_replica`.
  static void queue_wait(node& target, instant deadline);
  void await_replica(node& target, const reply& first_answer, instant deadline) const;

private:
  bool must_replicate(node& target, duration stale_after, instant deadline) const;

  const server& server_;
  bool accepts_loss_;
};

} // namespace mailroom::redis
