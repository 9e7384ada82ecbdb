#include "group.hpp"

#include <algorithm>

namespace mailroom::memory {

using transports::outcome;

template <class Visit>
void group::each_unleased(Visit visit) const {
  for (const auto& item : fresh_)
    visit(item, item.due_at());
  for (const auto& [rank, item] : ready_)
    visit(item, std::optional<timestamp>{});
  for (const auto& [due, item] : waiting_)
    visit(item, std::optional{due});
  for (const auto& [key, items] : behind_key_)
    for (const auto& item : items)
      visit(item, item.due_at());
}

group::group(message_log& log, const transports::group_spec& spec, timestamp abandoned_at)
    : log_{log}, name_{spec.name}, temporary_{spec.temporary}, abandoned_at_{abandoned_at} {
  log.scan(0, [&](message_log::slot& stored) {
    if (stored.stored_at >= spec.from)
      offer(stored);
    return true;
  });
}

group::~group() {
  each_unleased([this](const entry& item, auto) { log_.let_go(*item.stored, false); });
  for (const auto& [id, held] : leases_)
    for (const auto& item : held.entries)
      if (item)
        log_.let_go(*item->stored, false);
}

void group::offer(message_log::slot& stored) {
  const auto& body = *stored.body;
  if (body.is_special()) {
    if (!body.is_for(name_))
      return;
    ++fresh_specials_;
  }
  ++stored.owed_by;
  fresh_.push_back({&stored});
}

bool group::exchange(const transports::exchange_request& request, transports::exchange_reply& reply,
                     std::int64_t& last_lease, timestamp now, duration lease_time) {
  const auto was_ready = ready_.size();
  for (const auto& settled : request.settle)
    settle(settled, reply, now);
  const bool freed = ready_.size() > was_ready;

  for (const auto& receipt : request.renew) {
    const auto held = leases_.find(receipt.lease);
    if (held != leases_.end() && held->second.entries.at(receipt.item))
      held->second.until = now + lease_time;
    else
      reply.lost.push_back(receipt);
  }

  fetch(request.fetch, request.subscription->ordered, reply, ++last_lease, now, lease_time);
  if (!waiting_.empty())
    transports::keep_sooner(reply.next_due, waiting_.begin()->first - now);
  return freed && !ready_.empty();
}

void group::settle(const transports::settlement& settled, transports::exchange_reply& reply,
                   timestamp now) {
  const auto held = leases_.find(settled.receipt.lease);
  if (held == leases_.end() || !held->second.entries.at(settled.receipt.item)) {
    if (settled.outcome == outcome::trial)
      reply.lost.push_back(settled.receipt);
    return;
  }
  auto& item = held->second.entries[settled.receipt.item];
  item->history.deaths = settled.deaths;
  if (settled.outcome == outcome::trial)
    return;
  item->history.attempt = settled.attempt;

  if (settled.outcome == outcome::done || settled.outcome == outcome::expired) {
    expired_ += settled.outcome == outcome::expired ? 1 : 0;
    finish(*item, now);
  } else if (settled.wait > duration::zero()) {
    waiting_.emplace(wall_now_rounded_up() + settled.wait, *item);
  } else {
    make_ready(*item);
  }
  item.reset();
  if (--held->second.unsettled == 0)
    leases_.erase(held);
}

void group::finish(const entry& done, timestamp now) {
  if (done.heads_key) {
    const auto chain = behind_key_.find(std::string{done.body().key()});
    if (chain->second.empty()) {
      behind_key_.erase(chain);
    } else {
      chain->second.front().heads_key = true;
      line_up(chain->second.front(), now);
      chain->second.pop_front();
    }
  }
  log_.let_go(*done.stored, !temporary_ || is_reply_channel(done.stored->body->destination()));
}

void group::fetch(transports::credit left, bool ordered, transports::exchange_reply& reply,
                  std::int64_t id, timestamp now, duration lease_time) {
  if (left.messages == 0 || (ordered && !become_ordered()))
    return;
  ordered_ = ordered;

  lease taken{.until = now + lease_time};
  reply.messages.reserve(std::min(left.messages, fresh_.size() + ready_.size()));
  taken.entries.reserve(reply.messages.capacity());
  while (left.messages > 0) {
    const auto item = next(ordered, now);
    if (!item)
      break;
    if (item->stored->removed) {
      finish(*item, now);
      continue;
    }
    reply.messages.push_back({item->body(), {id, std::ssize(taken.entries)}, item->history});
    taken.entries.push_back(item);
    transports::spend(left, static_cast<std::size_t>(item->stored->size));
  }
  taken.unsettled = taken.entries.size();
  if (taken.unsettled > 0)
    leases_.emplace(id, std::move(taken));
}

std::optional<group::entry> group::next(bool ordered, timestamp now) {
  while (fresh_specials_ > 0 || (ordered && ready_.empty() && !fresh_.empty()))
    sort_next_fresh(ordered, now);
  if (!ready_.empty())
    return ready_.extract(ready_.begin()).mapped();
  if (fresh_.empty())
    return std::nullopt;
  const auto item = fresh_.front();
  fresh_.pop_front();
  return item;
}

/// Puts what unordered listeners left behind back into the order sent. False while they hold any.
bool group::become_ordered() {
  if (ordered_)
    return true;
  if (!leases_.empty())
    return false;
  std::deque<entry> all;
  each_unleased([&](const entry& item, std::optional<timestamp> due) {
    all.push_back({item.stored, item.history, false, due});
  });
  std::ranges::sort(all, {}, [](const entry& item) { return item.stored->position; });
  fresh_ = std::move(all);
  fresh_specials_ =
      std::ranges::count_if(fresh_, [](const entry& item) { return item.body().is_special(); });
  ready_.clear();
  waiting_.clear();
  behind_key_.clear();
  return true;
}

void group::sort_next_fresh(bool ordered, timestamp now) {
  auto item = fresh_.front();
  fresh_.pop_front();
  fresh_specials_ -= item.body().is_special() ? 1 : 0;
  if (const auto key = item.body().key(); ordered && !key.empty()) {
    const auto [chain, first] = behind_key_.try_emplace(std::string{key});
    if (!first) {
      chain->second.push_back(item);
      return;
    }
    item.heads_key = true;
  }
  line_up(item, now);
}

void group::line_up(const entry& item, timestamp now) {
  if (const auto due = item.due_at(); due && *due > now)
    waiting_.emplace(*due, item);
  else
    make_ready(item);
}

void group::make_ready(const entry& item) {
  ready_.emplace_hint(ready_.end(), std::pair{-item.body().priority(), item.stored->position},
                      item);
}

bool group::move_due(timestamp now, std::optional<duration>& next_due) {
  const auto was_ready = ready_.size();
  while (!waiting_.empty() && waiting_.begin()->first <= now)
    make_ready(waiting_.extract(waiting_.begin()).mapped());
  if (!waiting_.empty())
    transports::keep_sooner(next_due, waiting_.begin()->first - now);

  for (auto held = leases_.begin(); held != leases_.end();) {
    if (held->second.until >= now) {
      ++held;
      continue;
    }
    for (auto& item : held->second.entries) {
      if (item) {
        ++item->history.lapses;
        make_ready(*item);
      }
    }
    held = leases_.erase(held);
  }
  return ready_.size() > was_ready;
}

void group::realign(const detail::clock_watch::jump& jump, timestamp lease_end) {
  for (auto next = waiting_.lower_bound(jump.from);
       next != waiting_.end() && next->first < jump.until;) {
    auto moved = waiting_.extract(next++);
    moved.key() -= jump.setback;
    waiting_.insert(std::move(moved));
  }
  for (auto& [id, held] : leases_)
    held.until = lease_end;
  abandoned_at_ = lease_end;
}

group_status group::status(timestamp now) const {
  group_status figures{name_, 0, 0, 0, duration::zero(), expired_};
  const auto count = [&](std::optional<std::int64_t>& figure, const entry& item) {
    ++*figure;
    figures.oldest = std::max(*figures.oldest, now - item.stored->stored_at);
  };
  each_unleased([&](const entry& item, std::optional<timestamp> due) {
    if (item.stored->removed)
      return;
    if (due && *due > now)
      ++*figures.waiting;
    else
      count(figures.ready, item);
  });
  for (const auto& [id, held] : leases_)
    for (const auto& item : held.entries)
      if (item)
        count(figures.in_flight, *item);
  return figures;
}

} // namespace mailroom::memory
