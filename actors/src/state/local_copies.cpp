#include "state/local_copies.hpp"

namespace mailroom::detail {

std::size_t local_copies::copy::size() const {
  constexpr std::size_t bookkeeping = 192;
  return key.size() + value->size() + bookkeeping;
}

void local_copies::shard::erase(std::string_view key) {
  const auto found = by_key.find(key);
  if (found == by_key.end())
    return;
  const auto place = found->second;
  size -= place->size();
  by_key.erase(found);
  by_use.erase(place);
}

local_copies::bytes local_copies::find(std::string_view key) {
  auto& part = shard_of(key);
  const std::lock_guard lock{part.mutex};
  const auto found = part.by_key.find(key);
  if (found == part.by_key.end())
    return nullptr;
  const auto place = found->second;
  if (place->expires_at != timestamp::max() && place->expires_at <= wall_now()) {
    part.erase(key);
    return nullptr;
  }
  part.by_use.splice(part.by_use.begin(), part.by_use, place);
  return place->value;
}

std::pair<std::shared_ptr<local_copies::trip>, bool>
local_copies::join_or_begin(std::string_view key, bool loads) {
  auto& part = shard_of(key);
  const std::lock_guard lock{part.mutex};
  auto& current = part.trips[std::string{key}];
  if (current && current->loads == loads)
    return {current, false};
  // A look does not wait for a load, nor take its place.
  auto begun = std::make_shared<trip>();
  begun->loads = loads;
  if (!current || loads)
    current = begun;
  return {std::move(begun), true};
}

void local_copies::finish(std::string_view key, const std::shared_ptr<trip>& made,
                          const bytes& value, timestamp expires_at) {
  auto& part = shard_of(key);
  const std::lock_guard lock{part.mutex};
  const auto found = part.trips.find(std::string{key});
  if (found == part.trips.end() || found->second != made)
    return;
  part.trips.erase(found);
  part.erase(key);
  if (!value || !part.hearing)
    return;
  copy kept{std::string{key}, value, expires_at};
  if (kept.size() > shard_bytes_)
    return;
  part.size += kept.size();
  part.by_use.push_front(std::move(kept));
  part.by_key.emplace(part.by_use.front().key, part.by_use.begin());
  while (part.size > shard_bytes_)
    part.erase(part.by_use.back().key);
}

void local_copies::drop(std::string_view key) {
  auto& part = shard_of(key);
  const std::lock_guard lock{part.mutex};
  part.erase(key);
  part.trips.erase(std::string{key});
}

void local_copies::reset(std::optional<bool> hearing) {
  for (auto& part : shards_) {
    const std::lock_guard lock{part.mutex};
    // Each failure to reconnect is told, and loads during an outage should still be shared.
    if (hearing == false && !part.hearing)
      continue;
    part.hearing = hearing.value_or(part.hearing);
    part.by_key.clear();
    part.by_use.clear();
    part.trips.clear();
    part.size = 0;
  }
}

} // namespace mailroom::detail
