#pragma once

#include "client/server.hpp"

namespace mailroom::redis {

inline constexpr std::string_view accept_loss_setting = "mailroom.redis.accept-loss";

/// When a write counts as safe.
class durability {
public:
  durability(server& whole, bool accepts_loss)
      : sentinels_{accepts_loss ? nullptr : whole.sentinels()}, accepts_loss_{accepts_loss} {}

  /// Throws needs_repair for a server that is set up to lose data.
  void vet(const node& checked) const;
  /// How many replicas the next write should reach. Throws if it needs one, and there is none.
  int replicas_wanted(node& target, instant deadline) const;

  /// Follows the writes of a pipeline. Its reply goes to `await_replicas`.
  static void queue_wait(node& target, int wanted, instant deadline);
  void await_replicas(node& target, int wanted, const reply& answer, instant deadline) const;

private:
  bool must_replicate(node& target, duration stale_after, instant deadline) const;

  sentinels* sentinels_;
  bool accepts_loss_;
};

} // namespace mailroom::redis
