#include "client/durability.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

// WAIT goes in slices, to notice between them that the replica has gone.
constexpr duration wait_slice = 200ms;

} // namespace

void durability::vet(const node& checked) const {
  const auto& facts = checked.facts;
  if (accepts_loss_)
    return;
  // The volatile-* policies evict only keys that expire, and ours never do.
  if (facts.eviction_policy.starts_with("allkeys"))
    throw needs_repair{fmt::format("{} evicts keys when it is full (maxmemory-policy {}), which "
                                   "would lose messages; set its maxmemory-policy to noeviction, "
                                   "or set {}=true",
                                   checked.link->name(), facts.eviction_policy,
                                   accept_loss_setting)};
  // One that had a replica, as after a failover, can be read while sends wait for another.
  if (!facts.appends && !facts.had_replica)
    throw needs_repair{fmt::format("{} has neither appendonly nor a replica, so a restart would "
                                   "lose messages; start it with --appendonly yes, add a replica, "
                                   "or set {}=true",
                                   checked.link->name(), accept_loss_setting)};
}

bool durability::must_replicate(node& target, duration stale_after, instant deadline) const {
  if (steady_now() - target.facts.learned_at >= stale_after) {
    target.facts = {*target.link, deadline};
    vet(target);
  }
  if (!target.facts.is_primary)
    throw unavailable{
        fmt::format("{} has become a replica; wait for the failover to end", target.link->name())};
  return target.facts.has_replica ||
         (!accepts_loss_ && (!target.facts.appends || server_.could_fail_over()));
}

bool durability::needs_replica(node& target, instant deadline) const {
  const bool needed = must_replicate(target, 1s, deadline);
  if (needed && !target.facts.has_replica)
    throw unavailable{
        fmt::format("{} has no replica in step, so a {} would lose what it is sent; "
                    "bring a replica back{}, or set {}=true",
                    target.link->name(), target.facts.appends ? "failover" : "restart",
                    target.facts.appends ? "" : ", turn appendonly on", accept_loss_setting)};
  return needed;
}

void durability::queue_wait(node& target, instant deadline) {
  const auto left = std::chrono::floor<duration>(deadline - steady_now());
  target.link->queue({"WAIT", "1", std::to_string(std::clamp(left / 4, 1ms, wait_slice).count())},
                     deadline);
}

void durability::await_replica(node& target, const reply& first_answer, instant deadline) const {
  auto& to = *target.link;
  for (auto confirmed = checked(first_answer, to.name()).number; confirmed == 0;) {
    try {
      if (!must_replicate(target, 0ms, deadline))
        return;
      queue_wait(target, deadline);
      confirmed = checked(to.receive(1, deadline).each.front(), to.name()).number;
    } catch (const unavailable&) {
      if (steady_now() < deadline)
        throw;
      throw unavailable{fmt::format("no replica of {} confirmed the write in time; check its "
                                    "replicas, or raise mailroom.messaging.timeout",
                                    to.name())};
    }
  }
}

} // namespace mailroom::redis
