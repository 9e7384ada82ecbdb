#include "intake.hpp"

#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace mailroom::sql {
namespace {

constexpr transports::credit one_step{.messages = widest_slice, .bytes = 8 << 20};

/// Two keys that collide only wait for each other.
std::int64_t chain_of(std::string_view key) {
  return key.empty() ? keyless_chain : static_cast<std::int64_t>(detail::stable_hash(key) >> 1 | 2);
}

/// Gathers messages, given in rising order, into as few slices as their states allow.
class sorter {
public:
  sorter(locked_group& group, bool ordered) : group_{group}, ordered_{ordered} {}

  void add(position at, record item, transports::history history = {}, std::int64_t retry_at = 0) {
    slice wanted{.priority = item.priority(),
                 .chain = ordered_ ? chain_of(item.key()) : unordered_chain,
                 .history = history};
    // A key's slice waits only when its first message turns out not to be due.
    if (const auto due = item.due_at(); due && !wanted.keyed())
      wanted.wait_until(due->time_since_epoch().count(), group_.now);
    if (retry_at > 0)
      wanted.wait_until(retry_at, group_.now);

    const auto [found, added] =
        open_.try_emplace(wanted.keyed() ? kind{wanted.chain, 0, 0}
                                         : kind{wanted.chain, wanted.priority, wanted.due_at},
                          made_.size());
    const bool has_history =
        history.attempt > 1 || history.lapses > 0 || (wanted.keyed() && wanted.due_at > 0);
    if (added || has_history || at - made_[found->second].positions.front() >= widest_slice) {
      found->second = made_.size();
      made_.push_back(wanted);
    }
    auto& into = made_[found->second];
    into.positions.push_back(at);
    into.priority = std::max(into.priority, wanted.priority);
    if (has_history)
      open_.erase(found);
  }

  void store() {
    std::vector<std::int64_t> chains;
    for (const auto& next : made_)
      if (next.keyed())
        chains.push_back(next.chain);
    auto in_use = group_.slices.chains_in_use(chains);
    for (auto& next : made_) {
      if (next.keyed() && !in_use.insert(next.chain).second) {
        next.state = slice_state::behind;
        next.due_at = 0;
      }
      group_.slices.add(std::move(next));
    }
  }

private:
  using kind = std::tuple<std::int64_t, int, std::int64_t>;

  locked_group& group_;
  bool ordered_;
  std::vector<slice> made_;
  std::map<kind, std::size_t> open_;
};

/// Chains grow only at their ends, so a step takes all that is owed from one stretch of the log:
/// what the cursors have yet to reach, and what is in the `unordered` slices.
void chain_up(locked_group& group, position from, position end, std::span<const slice> unordered) {
  auto& row = group.row;
  const auto chunks = group.log.chunks(from, end, one_step);
  if (!chunks.empty())
    end = std::min(end, chunks.back().last + 1);

  std::map<position, const slice*> origins;
  for (const auto& next : unordered) {
    const auto later = std::ranges::lower_bound(next.positions, end);
    for (auto at = next.positions.begin(); at != later; ++at)
      origins.emplace(*at, &next);
    if (later != next.positions.begin())
      group.slices.replace(next.with({later, next.positions.end()}));
  }

  sorter sorted{group, true};
  group.log.read(chunks, [&](position at, record item) {
    if (const auto found = origins.find(at); found != origins.end())
      sorted.add(at, item, found->second->history, found->second->due_at);
    else if (at >= (item.is_special() ? row.next_special : row.next_position) && at < end &&
             item.is_for(group.spec.name))
      sorted.add(at, item);
  });
  sorted.store();
  row.next_position = std::max(row.next_position, end);
  row.next_special = std::max(row.next_special, row.next_position);
}

/// What the slice could have held: all that the group has taken up near it, and owes in no other.
void owe_again(locked_group& group, const stored_slice& damaged) {
  const auto& row = group.row;
  const auto from = std::clamp<position>(damaged.first, 0, log_end);
  const auto end = std::min(from + widest_slice, row.next_special);
  std::vector<position> owed;
  group.slices.collect_positions(from, end, owed);
  std::ranges::sort(owed);

  const auto chain = damaged.content.chain;
  sorter sorted{group, chain != unordered_chain};
  for (auto next = from; next < end;) {
    const auto chunks = group.log.chunks(next, end, one_step);
    next = chunks.empty() ? end : chunks.back().last + 1;
    group.log.read(chunks, [&](position at, record item) {
      if (at >= from && at < end && (item.is_special() || at < row.next_position) &&
          item.is_for(group.spec.name) && !std::ranges::binary_search(owed, at) &&
          (chain == unordered_chain || chain == chain_of(item.key())))
        sorted.add(at, item);
    });
  }
  sorted.store();
}

} // namespace

bool mend_slices(locked_group& group) {
  auto all = group.slices.take_damaged();
  if (all.empty())
    return false;
  for (const auto& damaged : all)
    group.slices.erase(damaged.content.id);
  group.slices.flush();
  // First those that still tell their messages, which the others then leave out.
  std::ranges::partition(all, [](const auto& next) { return !next.content.positions.empty(); });
  for (const auto& damaged : all) {
    auto mended = damaged.content;
    log::error(fmt::format("{}/{}: the row of mailroom_slices with id {} was damaged, so the "
                           "messages that it could have held are delivered again",
                           group.spec.destination, group.spec.name, mended.id));
    if (mended.positions.empty()) {
      owe_again(group, damaged);
    } else {
      mended.state = mended.keyed() ? slice_state::behind : slice_state::ready;
      mended.due_at = 0;
      group.slices.add(std::move(mended));
    }
    if (damaged.content.keyed())
      group.slices.free_if_headless(damaged.content.chain);
    group.slices.flush();
  }
  return true;
}

bool take_in_specials(locked_group& group) {
  auto& row = group.row;
  const auto from = row.next_special;
  const auto chunks =
      group.log.chunks(from, row.special_end, one_step, chunk_log::having::specials);
  sorter sorted{group, false};
  group.log.read(chunks, [&](position at, record item) {
    if (at >= from && item.is_special() && item.is_for(group.spec.name))
      sorted.add(at, item);
  });
  sorted.store();
  if (!chunks.empty())
    row.next_special = chunks.back().last + 1;
  return chunks.empty() || row.next_special >= row.special_end;
}

adoption adopt_unordered(locked_group& group) {
  constexpr std::int64_t slices_a_step = 256;
  const auto left = group.slices.unordered(slices_a_step);
  if (left.empty())
    return adoption::complete;
  if (std::ranges::any_of(left, &slice::leased))
    return adoption::held_by_others;

  // Slices that were not listed may hold any position past the last one's first.
  const auto end = std::ssize(left) < slices_a_step ? log_end : left.back().positions.front() + 1;
  chain_up(group, std::min(left.front().positions.front(), group.row.next_position),
           std::min(end, group.row.log_end), left);
  return group.slices.unordered(1).empty() ? adoption::complete : adoption::more;
}

void take_in_ordered(locked_group& group) {
  chain_up(group, group.row.next_position, group.row.log_end, {});
}

} // namespace mailroom::sql
