#include "client/durability.hpp"

#include "client/request.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <thread>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

// WAIT goes in slices, to notice between them that the replica has gone.
constexpr duration wait_slice = 200ms;
constexpr duration file_poll = 1ms;

void queue_wait(node& target, int wanted, instant deadline) {
  const auto left = std::chrono::floor<duration>(deadline - steady_now());
  const auto slice = std::clamp(left / 4, 1ms, wait_slice);
  target.link->queue({"WAIT", std::to_string(wanted), std::to_string(slice.count())}, deadline);
}

/// Redis writes to its file before it answers, except while a background sync runs: then it
/// answers at once, and keeps the writes in memory for up to two seconds.
void await_file(link& to, const reply& answer, instant deadline) {
  auto info = checked(answer, to.name()).text;
  const auto figure = [&](std::string_view name) { return to_number(info_field(info, name)); };
  // On a disk that is always syncing, only growth tells that the buffer was written.
  const auto size_before = figure("aof_current_size");
  while (figure("aof_pending_bio_fsync") > 0 && figure("aof_buffer_length") > 0 &&
         figure("aof_current_size") <= size_before) {
    if (steady_now() + 10 * file_poll >= deadline)
      throw unavailable{fmt::format("{} did not write to its append-only file in time; check its "
                                    "disk, or raise mailroom.messaging.timeout",
                                    to.name())};
    std::this_thread::sleep_for(file_poll);
    info = to.call({"INFO", "persistence"}, deadline).text;
  }
}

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
                                   "lose its data; start it with --appendonly yes, add a replica, "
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
  if (sentinels_ != nullptr) {
    // Nothing is due on the link, so this only waits, and throws if the primary is deposed.
    const auto until = sentinels_->in_doubt_until(target.at, target.facts.replicas);
    if (until > steady_now())
      target.link->listen(std::min(until, deadline));
    if (until > deadline)
      throw unavailable{fmt::format("{} has just lost a replica, which may be replacing it; wait "
                                    "for the failover to end",
                                    target.link->name())};
  }
  return target.facts.replicas > 0 ||
         (!accepts_loss_ && (!target.facts.appends || target.facts.has_heir)) ||
         (sentinels_ != nullptr && sentinels_->could_fail_over());
}

int durability::replicas_wanted(node& target, instant deadline) const {
  if (!must_replicate(target, 1s, deadline))
    return 0;
  const auto& facts = target.facts;
  if (facts.replicas == 0)
    throw unavailable{fmt::format("{} has no replica in step, so a {} would lose what it is sent; "
                                  "bring a replica back{}, or set {}=true",
                                  target.link->name(), facts.appends ? "failover" : "restart",
                                  facts.appends ? "" : ", turn appendonly on",
                                  accept_loss_setting)};
  // While Sentinel promotes one replica, the others go on confirming writes that it will lack.
  return sentinels_ != nullptr && steady_now() >= target.has_laggard_until ? facts.replicas : 1;
}

safeguards durability::wanted(node& target, instant deadline) const {
  return {replicas_wanted(target, deadline), target.facts.appends && !accepts_loss_};
}

void durability::queue_checks(node& target, safeguards wanted, instant deadline) {
  if (wanted.replicas > 0)
    queue_wait(target, wanted.replicas, deadline);
  if (wanted.append_only_file)
    target.link->queue({"INFO", "persistence"}, deadline);
}

void durability::await(node& target, safeguards wanted, instant deadline) const {
  const std::size_t count = (wanted.replicas > 0 ? 1 : 0) + (wanted.append_only_file ? 1 : 0);
  if (count == 0)
    return;
  const auto answers = target.link->receive(count, deadline);
  if (wanted.replicas > 0)
    await_replicas(target, wanted.replicas, answers.each.front(), deadline);
  if (wanted.append_only_file)
    await_file(*target.link, answers.each.back(), deadline);
}

void durability::await_replicas(node& target, int wanted, const reply& answer,
                                instant deadline) const {
  auto& to = *target.link;
  auto confirmed = checked(answer, to.name()).number;
  if (confirmed >= wanted)
    return;
  target.has_laggard_until = steady_now() + 1s;
  try {
    while (must_replicate(target, 0ms, deadline) && confirmed == 0) {
      queue_wait(target, 1, deadline);
      confirmed = checked(to.receive(1, deadline).each.front(), to.name()).number;
    }
  } catch (const unavailable&) {
    if (steady_now() < deadline)
      throw;
    throw unavailable{fmt::format("no replica of {} confirmed the write in time; check its "
                                  "replicas, or raise mailroom.messaging.timeout",
                                  to.name())};
  }
}

} // namespace mailroom::redis
