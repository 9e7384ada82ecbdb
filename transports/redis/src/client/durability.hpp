#pragma once

#include "client/server.hpp"

namespace mailroom::redis {

inline constexpr std::string_view accept_loss_setting = "mailroom.redis.accept-loss";

struct safeguards {
  int replicas = 0;
  bool append_only_file = false;
};

/// When a write counts as safe.
class durability {
public:
  durability(server& whole, bool accepts_loss)
      : sentinels_{accepts_loss ? nullptr : whole.sentinels()}, accepts_loss_{accepts_loss} {}

  /// Throws needs_repair for a server that is set up to lose data.
  void vet(const node& checked) const;
  /// What the next writes must reach. Throws if they need a replica, and there is none.
  safeguards wanted(node& target, instant deadline) const;

  /// Follows the writes of a pipeline.
  static void queue_checks(node& target, safeguards wanted, instant deadline);
  /// Reads the replies to those checks, and returns once the writes are safe.
  void await(node& target, safeguards wanted, instant deadline) const;

private:
  void recall_replicas(node& target, instant deadline) const;
  int replicas_needed(const node& target) const;
  int replicas_wanted(node& target, instant deadline) const;
  void await_replicas(node& target, int wanted, const reply& answer, instant deadline) const;
  bool must_replicate(node& target, duration stale_after, instant deadline) const;

  sentinels* sentinels_;
  bool accepts_loss_;
};

} // namespace mailroom::redis
