#include "group/desk.hpp"

#include <mailroom/backend.hpp>

#include <algorithm>
#include <atomic>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;
using namespace transports;

// Of the changes that only `status` and a successor's first steps would miss.
constexpr duration commit_delay = 50ms;
// Read ahead of the listener, and at most while looking for a key that can run.
constexpr std::size_t bytes_ahead = 4 << 20;
constexpr std::size_t most_bytes_ahead = 16 << 20;

// A receipt's lease is a delivery's number, then the partition, then whether it is a retry's.
constexpr int slot_bits = 20;

std::int64_t lease_of(std::int64_t delivery, slot where) {
  return delivery << slot_bits | where.partition << 1 | (where.is_retry ? 1 : 0);
}

slot slot_of(const receipt& of) {
  return {(of.lease & 1) != 0, static_cast<int>((of.lease & ((1 << slot_bits) - 1)) >> 1)};
}

/// A listener's receipts may outlive its member, and must not be good with the next one.
std::atomic<std::int64_t> last_delivery;

} // namespace

desk::desk(const options& from, std::string destination, waker wake)
    : lease_{from.lease}, destination_{std::move(destination)}, wake_{std::move(wake)},
      warm_by_{steady_now() + std::min<duration>(from.lease, 10s)} {}

window* desk::window_of(const receipt& receipt) {
  const auto found = shares_.find(slot_of(receipt));
  return found == shares_.end() ? nullptr : &found->second.records;
}

bool desk::holds(const receipt& receipt) {
  auto* home = window_of(receipt);
  return home != nullptr && home->holds(receipt);
}

exchange_reply desk::exchange(const exchange_request& request) {
  const std::lock_guard lock{mutex_};
  exchange_reply reply;
  for (const auto& next : request.settle) {
    // Between two assignments nothing can be committed, so no trial can be recorded.
    if (next.outcome == outcome::trial && (phase_ == phase::closed || !holds(next.receipt))) {
      reply.lost.push_back(next.receipt);
      continue;
    }
    if (auto* home = window_of(next.receipt))
      home->settle(next, moves_);
  }
  const auto now = steady_now();
  for (const auto& next : request.renew)
    if (auto* home = window_of(next); home == nullptr || !home->renew(next, now + lease_))
      reply.lost.push_back(next);
  if (request.notice != notice::none) {
    paused_at_ = now;
    is_hungry_ = false;
  }
  if (request.fetch.messages > 0) {
    paused_at_.reset();
    fetch(request.fetch, reply);
  }
  note_changes();
  return reply;
}

void desk::fetch(credit left, exchange_reply& reply) {
  const auto until = steady_now() + lease_;
  const auto delivery = ++last_delivery;
  if (phase_ == phase::open && offers())
    reply.messages.reserve(left.messages);
  // Partitions take turns, so that no backlog starves another.
  auto next = shares_.upper_bound(served_last_);
  for (std::size_t seen = 0; phase_ == phase::open && seen < shares_.size(); ++seen, ++next) {
    next = next == shares_.end() ? shares_.begin() : next;
    for (auto& from = next->second.records; left.messages > 0 && from.offers();) {
      reply.messages.push_back(from.take(lease_of(delivery, next->first), until));
      spend(left, reply.messages.back().body.packed().size());
      served_last_ = next->first;
    }
  }
  is_hungry_ = reply.messages.empty();
  reply.more = is_hungry_ && is_warming_up();
}

/// Until then, an empty fetch does not mean that there is nothing to do.
bool desk::is_warming_up() const {
  return steady_now() < warm_by_ &&
         (phase_ != phase::open || std::ranges::any_of(shares_, [](const auto& next) {
            return !next.second.has_spoken || next.second.records.is_restoring();
          }));
}

void desk::note_changes() {
  for (auto& [which, next] : shares_) {
    const auto change = next.records.take_change();
    if (change == window::change::none)
      continue;
    const bool is_vital = change == window::change::vital;
    serial_needed_ += is_vital ? 1 : 0;
    commit_at_ = std::min(commit_at_, steady_now() + (is_vital ? 0ms : commit_delay));
  }
}

bool desk::confirm(const exchange_request& request, exchange_reply& reply, instant deadline) {
  std::unique_lock lock{mutex_};
  if (serial_committed_ >= serial_needed_)
    return true;
  if (!committed_.wait_until(lock, deadline, [this] {
        return serial_committed_ >= serial_needed_ || phase_ == phase::closed;
      }))
    return false;
  is_hungry_ = is_hungry_ || std::erase_if(reply.messages, [this](const leased_message& next) {
                               return !holds(next.receipt);
                             }) > 0;
  for (const auto& next : request.settle)
    if (next.outcome == outcome::trial && !holds(next.receipt))
      reply.lost.push_back(next.receipt);
  return true;
}

void desk::take_back(const exchange_reply& reply) {
  exchange_request releases;
  for (const auto& next : reply.messages)
    releases.settle.push_back(
        {next.receipt, outcome::release, next.history.attempt, next.history.deaths});
  exchange(releases);
}

void desk::lapse() {
  const std::lock_guard lock{mutex_};
  for (auto& [which, next] : shares_)
    next.records.lapse(steady_now());
}

bool desk::resume(slot which, const std::optional<commit>& found) {
  const std::lock_guard lock{mutex_};
  const auto old = shares_.find(which);
  return old != shares_.end() && found && old->second.committed == found;
}

void desk::adopt(slot which, window fresh, std::optional<commit> found) {
  const std::lock_guard lock{mutex_};
  if (const auto old = shares_.find(which); old != shares_.end() && old->second.records.busy() > 0)
    wake_({});
  shares_.insert_or_assign(which, share{std::move(fresh), std::move(found)});
}

void desk::keep_only(const std::set<slot>& kept) {
  const std::lock_guard lock{mutex_};
  bool loses_records = false;
  std::erase_if(shares_, [&](const auto& next) {
    const bool goes = !kept.contains(next.first);
    loses_records = loses_records || (goes && next.second.records.busy() > 0);
    return goes;
  });
  std::erase_if(moves_, [this](const auto& next) { return window_of(next.receipt) == nullptr; });
  if (loses_records)
    wake_({});
}

bool desk::has(slot which) {
  const std::lock_guard lock{mutex_};
  return shares_.contains(which);
}

bool desk::is_reading(slot which) {
  const std::lock_guard lock{mutex_};
  const auto found = shares_.find(which);
  return found != shares_.end() && !found->second.records.has_jumped();
}

void desk::enter(phase next) {
  const std::lock_guard lock{mutex_};
  phase_ = next;
  if (next == phase::open)
    commit_at_ = std::min(commit_at_, steady_now() + commit_delay);
  committed_.notify_all();
}

bool desk::is_busy() {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(shares_, [](auto& next) { return next.second.records.busy() > 0; });
}

bool desk::has_rested_since(instant time) {
  {
    const std::lock_guard lock{mutex_};
    if (!paused_at_ || *paused_at_ > time)
      return false;
  }
  return !is_busy();
}

bool desk::offers() const {
  return std::ranges::any_of(shares_, [](auto& next) { return next.second.records.offers(); });
}

std::size_t desk::unheld_bytes(bool is_retry) const {
  std::size_t all = 0;
  for (const auto& [which, next] : shares_)
    all += which.is_retry == is_retry ? next.records.unheld_bytes() : 0;
  return all;
}

bool desk::has_room(bool is_retry) {
  const std::lock_guard lock{mutex_};
  return unheld_bytes(is_retry) < bytes_ahead || (is_hungry_ && !offers());
}

void desk::add(bool is_retry, std::span<arrival> arrived) {
  const std::lock_guard lock{mutex_};
  for (auto& next : arrived) {
    const auto found = shares_.find({is_retry, next.partition});
    if (found == shares_.end() || found->second.records.has_jumped())
      continue;
    found->second.has_spoken = true;
    if (next.content)
      found->second.records.add(next.offset, next.stored_at, std::move(*next.content));
    else
      found->second.records.skip_to(next.offset);
  }
}

std::int64_t desk::position(slot which) {
  const std::lock_guard lock{mutex_};
  return shares_.at(which).records.position();
}

std::int64_t desk::cut_to(slot which, std::int64_t start, bool is_loss) {
  const std::lock_guard lock{mutex_};
  return shares_.at(which).records.cut_to(start, is_loss);
}

void desk::steer(bool is_retry, feed& source) {
  std::map<int, std::int64_t> starts;
  auto stops = source.partitions();
  {
    const std::lock_guard lock{mutex_};
    const auto all = unheld_bytes(is_retry);
    for (auto& [which, next] : shares_) {
      if (which.is_retry != is_retry)
        continue;
      // One that is stuck behind its keys is not to use up the room of the others.
      const auto limit = next.is_clogged ? most_bytes_ahead / 2 : most_bytes_ahead;
      next.is_clogged = all > limit && next.records.unheld_bytes() > limit / shares_.size() &&
                        !next.records.is_restoring();
      if (next.is_clogged)
        continue;
      const bool has_jumped = next.records.take_jump();
      if (stops.erase(which.partition) == 0 || has_jumped)
        starts[which.partition] = next.records.position();
    }
  }
  for (const auto partition : stops)
    source.stop(partition);
  for (const auto& [partition, offset] : starts)
    source.start(partition, offset);
}

instant desk::pass_time() {
  const std::lock_guard lock{mutex_};
  const auto now = wall_now();
  duration wait = 1h;
  for (auto& [which, next] : shares_)
    if (const auto due = next.records.pass_time(now))
      wait = std::min(wait, *due - now);
  note_changes();
  if (is_hungry_ && phase_ == phase::open && offers()) {
    is_hungry_ = false;
    wake_(destination_);
  }
  return steady_now() + wait;
}

std::vector<window::move> desk::take_moves() {
  const std::lock_guard lock{mutex_};
  // Without an assignment, the partition may be another's by now.
  return phase_ == phase::closed ? std::vector<window::move>{} : std::exchange(moves_, {});
}

void desk::end_moves(std::span<const window::move> ended, const std::vector<bool>& stored) {
  const std::lock_guard lock{mutex_};
  for (std::size_t index = 0; index < ended.size(); ++index)
    if (auto* home = window_of(ended[index].receipt))
      home->end_move(ended[index], stored[index]);
}

instant desk::commit_at() {
  const std::lock_guard lock{mutex_};
  return phase_ == phase::closed ? instant::max() : commit_at_;
}

desk::pending_commit desk::start_commit(std::size_t most_bytes, bool is_last) {
  const std::lock_guard lock{mutex_};
  note_changes();
  commit_at_ = instant::max();
  pending_commit started{.serial = serial_needed_};
  for (auto& [which, next] : shares_) {
    if (is_last)
      next.records.disown();
    const auto now = next.records.snapshot();
    if (commit wanted{now.offset, now.write(most_bytes)}; wanted != next.committed)
      started.changes[which] = std::move(wanted);
  }
  return started;
}

void desk::end_commit(const pending_commit& ended, bool succeeded) {
  const std::lock_guard lock{mutex_};
  for (const auto& [which, change] : ended.changes)
    if (const auto found = shares_.find(which); found != shares_.end())
      found->second.committed = succeeded ? std::optional{change} : std::nullopt;
  if (succeeded)
    serial_committed_ = ended.serial;
  else
    commit_at_ = steady_now() + commit_delay;
  committed_.notify_all();
}

std::map<slot, std::int64_t> desk::committed_offsets() {
  const std::lock_guard lock{mutex_};
  std::map<slot, std::int64_t> all;
  for (const auto& [which, next] : shares_)
    if (next.committed)
      all[which] = next.committed->offset;
  return all;
}

} // namespace mailroom::kafka
