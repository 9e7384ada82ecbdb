#include "group/sleepers.hpp"

namespace mailroom::kafka {

sleepers::block_map::iterator sleepers::block_of(std::int64_t offset) {
  const auto after = blocks_.upper_bound(offset);
  return after == blocks_.begin() ? blocks_.end() : std::prev(after);
}

void sleepers::add(turn when, transports::leased_message content) {
  if (blocks_.empty())
    count_ = 0;
  if (blocks_.empty() || blocks_.rbegin()->second.bytes > most_bytes_ / 2)
    blocks_.emplace(when.offset, block{});
  auto& last = blocks_.rbegin()->second;
  last.end = when.offset + 1;
  last.bytes += weight_of(content.body);
  ++count_;
  restore(when, std::move(content));
}

void sleepers::restore(turn when, transports::leased_message content) {
  const auto home = block_of(when.offset);
  if (home == blocks_.end() || kept_.contains(when))
    return;
  content.body = detached(content.body);
  bytes_ += weight_of(content.body);
  ++home->second.in_memory;
  kept_.emplace(when, std::move(content));

  while (bytes_ > most_bytes_ && kept_.size() > 1) {
    const auto last = kept_.extract(std::prev(kept_.end()));
    auto& [start, from] = *block_of(last.key().offset);
    bytes_ -= weight_of(last.mapped().body);
    --from.in_memory;
    if (from.first_dropped)
      dropped_.erase(*from.first_dropped);
    from.first_dropped = std::min(from.first_dropped.value_or(last.key()), last.key());
    dropped_.emplace(*from.first_dropped, start);
  }
}

void sleepers::drop_if_empty(block_map::iterator place) {
  if (place->second.in_memory == 0 && !place->second.first_dropped)
    blocks_.erase(place);
}

bool sleepers::is_next_dropped() const {
  return !dropped_.empty() && (kept_.empty() || dropped_.begin()->first < kept_.begin()->first);
}

std::optional<std::pair<turn, transports::leased_message>> sleepers::wake(timestamp now) {
  if (kept_.empty() || kept_.begin()->first.due > now || is_next_dropped())
    return std::nullopt;
  auto first = kept_.extract(kept_.begin());
  const auto home = block_of(first.key().offset);
  bytes_ -= weight_of(first.mapped().body);
  --count_;
  --home->second.in_memory;
  drop_if_empty(home);
  return std::pair{first.key(), std::move(first.mapped())};
}

std::optional<sleepers::stretch> sleepers::take_stretch_due(timestamp now) {
  if (!is_next_dropped() || dropped_.begin()->first.due > now)
    return std::nullopt;
  const auto start = dropped_.extract(dropped_.begin()).mapped();
  auto& due = blocks_.at(start);
  due.first_dropped.reset();
  return stretch{start, due.end};
}

void sleepers::end_stretch(const stretch& read) {
  // Someone may have deleted its records.
  if (const auto home = block_of(read.end - 1); home != blocks_.end())
    drop_if_empty(home);
}

std::optional<timestamp> sleepers::next_due() const {
  if (is_next_dropped())
    return dropped_.begin()->first.due;
  return kept_.empty() ? std::nullopt : std::optional{kept_.begin()->first.due};
}

std::optional<std::int64_t> sleepers::first_offset() const {
  return blocks_.empty() ? std::nullopt : std::optional{blocks_.begin()->first};
}

} // namespace mailroom::kafka
