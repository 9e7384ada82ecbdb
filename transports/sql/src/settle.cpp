#include "settle.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace mailroom::sql {
namespace {

using transports::outcome;

/// One leased slice, and what an exchange does to it.
class open_lease {
public:
  explicit open_lease(slice held)
      : held_{std::move(held)}, settled_(held_.keyed() ? 1 : held_.positions.size()) {}

  bool holds(position item) const { return index_of(item).has_value(); }

  void renew(std::int64_t until) {
    held_.state = slice_state::held;
    held_.due_at = until;
  }

  void settle(const transports::settlement& next, locked_group& group) {
    if (next.outcome == outcome::trial) {
      held_.history.deaths = next.deaths;
      return;
    }
    settled_[*index_of(next.receipt.item)] = 1;
    if (next.outcome == outcome::retry || next.outcome == outcome::release)
      returned_[{next.wait, next.attempt, next.deaths}].push_back(next.receipt.item);
    group.row.expired += next.outcome == outcome::expired ? 1 : 0;
  }

  void save(locked_group& group) {
    for (auto& [terms, positions] : returned_) {
      const auto& [wait, attempt, deaths] = terms;
      std::ranges::sort(positions);
      auto back = held_.with(held_.keyed() ? std::exchange(held_.positions, {}) : positions);
      back.history = {attempt, held_.history.lapses, deaths};
      // `now` is rounded down, and a retry must never come early.
      back.wait_until(wait > duration::zero() ? group.now + wait.count() + 1 : 0, group.now);
      group.slices.add(std::move(back));
    }

    if (!held_.keyed()) {
      std::size_t kept = 0;
      for (std::size_t index = 0; index < settled_.size(); ++index)
        if (settled_[index] == 0)
          held_.positions[kept++] = held_.positions[index];
      held_.positions.resize(kept);
    } else if (settled_.front() != 0 && returned_.empty()) {
      return group.slices.advance_chain(std::move(held_));
    }
    group.slices.replace(std::move(held_));
  }

private:
  std::optional<std::size_t> index_of(position item) const {
    const std::span leased{held_.positions.data(), settled_.size()};
    // Most slices have no gaps.
    auto index = static_cast<std::size_t>(item - leased.front());
    if (index >= leased.size() || leased[index] != item)
      index = std::ranges::lower_bound(leased, item) - leased.begin();
    if (index == leased.size() || leased[index] != item || settled_[index] != 0)
      return std::nullopt;
    return index;
  }

  slice held_;
  std::vector<char> settled_;
  std::map<std::tuple<duration, int, int>, std::vector<position>> returned_;
};

std::vector<std::int64_t> leases_named(const transports::exchange_request& request) {
  std::vector<std::int64_t> ids;
  const auto add = [&ids](std::int64_t id) {
    if (ids.empty() || ids.back() != id)
      ids.push_back(id);
  };
  for (const auto& next : request.settle)
    add(next.receipt.lease);
  for (const auto& next : request.renew)
    add(next.lease);
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

} // namespace

void settle(locked_group& group, const transports::exchange_request& request,
            transports::exchange_reply& reply) {
  std::map<std::int64_t, open_lease> leases;
  for (auto& found : group.slices.by_id(leases_named(request)))
    if (const auto id = found.id; found.leased() && !found.positions.empty())
      leases.emplace(id, std::move(found));
  const auto holder_of = [&leases](const transports::receipt& receipt) -> open_lease* {
    const auto found = leases.find(receipt.lease);
    return found != leases.end() && found->second.holds(receipt.item) ? &found->second : nullptr;
  };

  for (const auto& next : request.settle) {
    if (auto* lease = holder_of(next.receipt))
      lease->settle(next, group);
    else if (next.outcome == outcome::trial)
      reply.lost.push_back(next.receipt);
  }
  for (const auto& next : request.renew) {
    if (auto* lease = holder_of(next))
      lease->renew(group.lease_end);
    else
      reply.lost.push_back(next);
  }
  for (auto& [id, lease] : leases)
    lease.save(group);
}

} // namespace mailroom::sql
