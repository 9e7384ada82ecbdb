#include "client/durability.hpp"

#include "client/request.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

// WAIT goes in slices, to notice between them that the replica has gone.
constexpr duration wait_slice = 200ms;
constexpr duration file_poll = 1ms;
// Holds the run id of a primary that has been seen with a replica.
constexpr std::string_view replicated_key = "mailroom:1:replicated";

void queue_wait(node& target, int wanted, instant deadline) {
  const auto left = std::chrono::floor<duration>(deadline - steady_now());
  const auto slice = std::clamp(left / 4, 1ms, wait_slice);
  target.link->queue({"WAIT", std::to_string(wanted), std::to_string(slice.count())}, deadline);
}

/// Redis writes to its file before it answers, except while a background sync runs: then it
/// answers at once, and keeps the writes in memory for up to two seconds. It also answers when
/// the write has failed.
void await_file(link& to, const reply& answer, instant deadline) {
  auto info = checked(answer, to.name()).text;
  const auto figure = [&](std::string_view name) { return to_number(info_field(info, name)); };
  const auto require_written = [&] {
    if (info_field(info, "aof_last_write_status") == "err")
      throw needs_repair{fmt::format("{} cannot write to its append-only file; check its disk, and "
                                     "free some space if it is full",
                                     to.name())};
  };
  require_written();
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
    require_written();
  }
}

void require_replica(const node& target) {
  const auto& facts = target.facts;
  if (facts.replicas > 0)
    return;
  std::string other_way;
  if (!facts.appends)
    other_way = ", turn appendonly on";
  else if (target.had_standby.value_or(false))
    other_way = fmt::format(", delete the key {} if it is gone for good", replicated_key);
  throw unavailable{fmt::format("{} has no replica in step, so a {} would lose what it is sent; "
                                "bring a replica back{}, or set {}=true",
                                target.link->name(), facts.appends ? "failover" : "restart",
                                other_way, accept_loss_setting)};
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

/// With no Sentinel or cluster to say which replicas could be promoted by hand, the server itself
/// keeps a note that it had one, so that a client which starts later knows too.
void durability::recall_replicas(node& target, instant deadline) const {
  const auto& facts = target.facts;
  if (accepts_loss_ || sentinels_ != nullptr || facts.is_cluster || !facts.is_primary)
    return;
  if (facts.replicas == 0)
    target.had_standby = facts.had_replica &&
                         target.link->ask({"GET", replicated_key}, deadline).text == facts.run_id;
  else if (!std::exchange(target.had_standby, true).value_or(false))
    target.link->ask({"SET", replicated_key, facts.run_id}, deadline);
}

bool durability::must_replicate(node& target, duration stale_after, instant deadline) const {
  if (steady_now() - target.facts.learned_at >= stale_after) {
    target.facts = {*target.link, deadline};
    vet(target);
    recall_replicas(target, deadline);
  } else if (!target.had_standby) {
    recall_replicas(target, deadline);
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
  const auto& facts = target.facts;
  return facts.replicas > 0 || (!accepts_loss_ && !facts.appends) ||
         (!accepts_loss_ && facts.heirs > 0) || target.had_standby.value_or(false) ||
         (sentinels_ != nullptr && sentinels_->heirs() > 0);
}

/// Any replica may be the one that is promoted, so all must have a write but those given up on.
int durability::replicas_needed(const node& target) const {
  const auto& facts = target.facts;
  const int heirs = accepts_loss_           ? 1
                    : sentinels_ != nullptr ? sentinels_->heirs()
                    : facts.is_cluster      ? facts.heirs
                                            : facts.replicas;
  return std::max(1, std::min(heirs, facts.replicas));
}

int durability::replicas_wanted(node& target, instant deadline) const {
  if (!must_replicate(target, 1s, deadline))
    return 0;
  require_replica(target);
  return replicas_needed(target);
}

safeguards durability::wanted(node& target, instant deadline) const {
  return {replicas_wanted(target, deadline), target.facts.appends && !accepts_loss_};
}

void durability::queue_checks(node& target, safeguards wanted, instant deadline) {
  if (wanted.replicas == 0)
    return;
  queue_wait(target, wanted.replicas, deadline);
  if (wanted.append_only_file)
    target.link->queue({"INFO", "persistence"}, deadline);
}

void durability::await(node& target, safeguards wanted, instant deadline) const {
  auto& to = *target.link;
  if (wanted.replicas == 0) {
    // In the writes' own pipeline it would run before Redis has tried its file. Only WAIT parts
    // them.
    if (wanted.append_only_file)
      await_file(to, to.ask({"INFO", "persistence"}, deadline), deadline);
    return;
  }
  const auto answers = to.receive(wanted.append_only_file ? 2 : 1, deadline);
  await_replicas(target, wanted.replicas, answers.each.front(), deadline);
  if (wanted.append_only_file)
    await_file(to, answers.each.back(), deadline);
}

void durability::await_replicas(node& target, int wanted, const reply& answer,
                                instant deadline) const {
  auto& to = *target.link;
  auto confirmed = checked(answer, to.name()).number;
  if (confirmed >= wanted)
    return;
  try {
    while (must_replicate(target, 0ms, deadline) && confirmed < replicas_needed(target)) {
      queue_wait(target, replicas_needed(target), deadline);
      confirmed = checked(to.receive(1, deadline).each.front(), to.name()).number;
    }
  } catch (const unavailable&) {
    if (steady_now() < deadline)
      throw;
    require_replica(target);
    throw unavailable{fmt::format("a replica of {} did not confirm the write in time; check its "
                                  "replicas, or raise mailroom.messaging.timeout",
                                  to.name())};
  }
}

} // namespace mailroom::redis
