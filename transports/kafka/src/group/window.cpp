#include "group/window.hpp"

#include <algorithm>

namespace mailroom::kafka {
namespace {

using namespace transports;

// With `ordered`, a commit has to list each key that runs or waits. So many always fit.
constexpr std::int64_t most_keys_under_way = 256;
// Woken records are scattered over the log, and a commit has to list them too.
constexpr std::int64_t most_woken = 256;
constexpr std::size_t most_woken_bytes = 1 << 20;

bool same_marks(const progress::run& one, const progress::run& other) {
  const auto marks = [](const progress::run& of) {
    return std::tie(of.held, of.due, of.past.attempt, of.past.lapses, of.past.deaths);
  };
  return marks(one) == marks(other);
}

} // namespace

window::window(terms kept_to, progress stored, std::int64_t log_end)
    : terms_{kept_to}, stored_{std::move(stored)}, owner_died_{stored_.owned},
      next_{stored_.offset}, touched_to_{stored_.known_to} {
  if (owner_died_)
    stored_.suspect_to = std::max(stored_.suspect_to, log_end);
  if (terms_.sleepers_bytes)
    sleepers_.emplace(*terms_.sleepers_bytes);
}

void window::add(std::int64_t offset, timestamp stored_at, leased_message content) {
  const turn when{content.body.due_at().value_or(stored_at), offset};
  const bool sleeps = sleepers_ && when > stored_.woken_to;
  if (rereading_) {
    if (sleeps && offset < rereading_->end)
      sleepers_->restore(when, std::move(content));
    return skip_to(offset + 1);
  }
  if (offset < next_)
    return;
  skip_to(offset);
  const bool was_known = is_restoring();
  next_ = offset + 1;
  timestamp due{};
  if (sleeps) {
    sleepers_->add(when, std::move(content));
    note(change::minor);
  } else if (!was_known || restore(offset, content, due)) {
    open(offset, std::move(content), due);
  }
  if (was_known && !is_restoring()) {
    restored_keys_ = {};
    note(change::minor);
  }
}

/// False for a record that is finished.
bool window::restore(std::int64_t offset, leased_message& content, timestamp& due) {
  const auto& runs = stored_.runs;
  while (next_run_ < runs.size() && runs[next_run_].end <= offset)
    ++next_run_;
  const auto key = content.body.key();
  if (next_run_ == runs.size() || offset < runs[next_run_].first)
    return !restored_keys_.empty() && restored_keys_.contains(std::string{key});
  const auto& listed = runs[next_run_];
  content.history = listed.past;
  content.history.lapses += owner_died_ && listed.held ? 1 : 0;
  due = listed.due;
  if (stored_.by_key && !key.empty())
    restored_keys_.emplace(key);
  return true;
}

void window::skip_to(std::int64_t offset) {
  if (rereading_) {
    rereading_->first = std::max(rereading_->first, offset);
    if (offset >= rereading_->end)
      end_rereading();
    return;
  }
  if (offset <= next_)
    return;
  // A listed record is gone, as by compaction, so nothing tells which were behind its key.
  if (is_restoring() && stored_.by_key &&
      std::ranges::any_of(std::span{stored_.runs}.subspan(next_run_), [&](const auto& listed) {
        return listed.first < offset && listed.end > next_;
      }))
    stored_.known_to = next_;
  next_ = offset;
  note(change::minor);
}

void window::end_rereading() {
  sleepers_->end_stretch(*rereading_);
  rereading_.reset();
  jumped_ = true;
}

std::int64_t window::cut_to(std::int64_t start, bool is_loss) {
  std::int64_t lost = std::max<std::int64_t>(start - std::max(next_, stored_.known_to), 0);
  for (const auto& listed : stored_.runs)
    lost += std::max<std::int64_t>(std::min(listed.end, start) - std::max(listed.first, next_), 0);
  lost = is_loss ? lost : 0;
  stored_.counts.lost += lost;
  skip_to(start);
  jumped_ = true;
  return lost;
}

void window::open(std::int64_t offset, leased_message content, timestamp due) {
  if (offset < stored_.suspect_to)
    content.history.lapses = std::max(content.history.lapses, 1);
  const auto place = entries_.emplace_hint(entries_.end(), offset,
                                           entry{std::move(content.body), content.history, due});
  auto& added = place->second;
  tally(added, 1);
  if (terms_.ordered && !added.body.key().empty()) {
    const auto [last, is_first] = last_of_key_.try_emplace(std::string{added.body.key()}, offset);
    if (!is_first) {
      entries_.at(std::exchange(last->second, offset)).next_of_key = offset;
      added.body = detached(added.body);
      return;
    }
  }
  offer(place);
}

void window::tally(const entry& of, int sign) {
  counts_[static_cast<std::size_t>(of.is)] += sign;
  if (of.is != state::held)
    unheld_bytes_ += weight_of(of.body) * static_cast<std::size_t>(sign);
}

void window::set_state(entry& of, state to) {
  tally(of, -1);
  of.is = to;
  tally(of, 1);
}

void window::offer(entry_map::iterator place) {
  auto& [offset, offered] = *place;
  if (offered.due != timestamp{} && offered.due > wall_now()) {
    offered.body = detached(offered.body);
    set_state(offered, state::waiting);
    waiting_.push({offered.due, offset});
  } else {
    offered.due = {};
    set_state(offered, state::ready);
    ready_.push(offset);
  }
}

void window::finish(entry_map::iterator place) {
  const auto& over = place->second;
  if (over.next_of_key >= 0)
    offer(entries_.find(over.next_of_key));
  else if (terms_.ordered)
    last_of_key_.erase(std::string{over.body.key()});
  tally(over, -1);
  entries_.erase(place);
}

bool window::offers() const {
  return !ready_.empty() && !is_restoring() &&
         (!terms_.ordered || ready_.top() < touched_to_ ||
          busy() + count(state::waiting) < most_keys_under_way);
}

leased_message window::take(std::int64_t lease, instant until) {
  const auto offset = ready_.top();
  ready_.pop();
  auto& taken = entries_.at(offset);
  set_state(taken, state::held);
  taken.lease = lease;
  taken.held_until = until;
  touched_to_ = std::max(touched_to_, offset + 1);
  // After one death, the next must be laid at the door of exactly those that were running.
  note(!std::exchange(claimed_, true) || taken.past.lapses > 0 ? change::vital : change::minor);
  return {taken.body, {lease, offset}, taken.past};
}

bool window::holds(const receipt& receipt) const {
  const auto found = entries_.find(receipt.item);
  return found != entries_.end() && found->second.is == state::held &&
         found->second.lease == receipt.lease;
}

bool window::renew(const receipt& receipt, instant until) {
  if (!holds(receipt))
    return false;
  entries_.at(receipt.item).held_until = until;
  return true;
}

void window::settle(const settlement& how, std::vector<move>& moves) {
  const auto place = entries_.find(how.receipt.item);
  auto& settled = place->second;
  note(change::vital);
  settled.past.attempt = how.attempt;
  settled.past.deaths = how.deaths;
  switch (how.outcome) {
  case outcome::expired:
    ++stored_.counts.expired;
    return finish(place);
  case outcome::done:
    return finish(place);
  case outcome::trial:
    return;
  case outcome::release:
    return offer(place);
  case outcome::retry:
    // The clock's reading is rounded down.
    settled.due = wall_now() + how.wait + duration{1};
    if (!terms_.moves_retries)
      return offer(place);
    set_state(settled, state::moving);
    moves.push_back({how.receipt, settled.body, settled.past, settled.due});
  }
}

void window::end_move(const move& ended, bool is_stored) {
  const auto place = entries_.find(ended.receipt.item);
  if (place == entries_.end() || place->second.lease != ended.receipt.lease)
    return;
  note(change::minor);
  if (is_stored)
    finish(place);
  else
    offer(place);
}

std::optional<timestamp> window::pass_time(timestamp now) {
  for (; !waiting_.empty() && waiting_.top().due <= now; waiting_.pop()) {
    const auto place = entries_.find(waiting_.top().offset);
    place->second.due = {};
    offer(place);
    note(change::minor);
  }
  auto next = waiting_.empty() ? std::nullopt : std::optional{waiting_.top().due};
  if (!sleepers_ || is_restoring() || rereading_)
    return next;

  while (count(state::ready) < most_woken && unheld_bytes_ < most_woken_bytes) {
    auto woken = sleepers_->wake(now);
    if (!woken) {
      rereading_ = sleepers_->take_stretch_due(now);
      jumped_ = jumped_ || rereading_;
      if (const auto due = sleepers_->next_due(); due && !rereading_)
        next = std::min(next.value_or(*due), *due);
      break;
    }
    stored_.woken_to = woken->first;
    open(woken->first.offset, std::move(woken->second), {});
    note(change::minor);
  }
  return next;
}

void window::lapse(instant now) {
  for (auto next = entries_.begin(); next != entries_.end() && next->first < touched_to_; ++next) {
    if (next->second.is == state::held && next->second.held_until < now) {
      ++next->second.past.lapses;
      offer(next);
      note(change::minor);
    }
  }
}

progress window::snapshot() const {
  if (is_restoring())
    return stored_;
  auto first = entries_.empty() ? next_ : entries_.begin()->first;
  if (sleepers_)
    first = std::min(first, sleepers_->first_offset().value_or(first));
  progress now{first};
  now.known_to = std::clamp(touched_to_, first, next_);
  now.counted_to = next_;
  now.suspect_to = stored_.suspect_to;
  now.woken_to = stored_.woken_to;
  now.owned = claimed_;
  // Woken records are not in the order of the log, which that rule needs.
  now.by_key = terms_.ordered && !sleepers_;
  now.counts = {count(state::ready) + count(state::parked), count(state::held),
                count(state::waiting) + count(state::moving) + (sleepers_ ? sleepers_->count() : 0),
                stored_.counts.expired, stored_.counts.lost};

  for (const auto& [offset, open] : entries_) {
    if (offset >= now.known_to)
      break;
    const auto& past = open.past;
    if (now.by_key && open.is == state::parked && past.attempt == 1 && past.lapses <= 1 &&
        past.deaths == 0 && open.due == timestamp{})
      continue;
    const progress::run own{offset, offset + 1, open.is == state::held, past, open.due};
    if (!now.runs.empty() && now.runs.back().end == offset && same_marks(now.runs.back(), own))
      ++now.runs.back().end;
    else
      now.runs.push_back(own);
  }
  return now;
}

} // namespace mailroom::kafka
