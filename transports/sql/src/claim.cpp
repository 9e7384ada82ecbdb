#include "claim.hpp"

#include "intake.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sql {
namespace {

class claimant {
public:
  claimant(locked_group& group, transports::credit credit, transports::exchange_reply& reply)
      : group_{group}, left_{credit}, reply_{reply}, copies_{group.spec.destination} {}

  void claim_unordered() {
    // Until they are all in, the most urgent message is not known.
    if (!take_in_specials(group_)) {
      reply_.more = true;
      return;
    }
    lease_ready();
    lease_from_log();
  }

  void claim_ordered() {
    if (const auto adopted = adopt_unordered(group_); adopted != adoption::complete) {
      reply_.more = adopted == adoption::more;
      return;
    }
    const auto& row = group_.row;
    const bool specials_ahead = row.next_position < row.special_end;
    if (!specials_ahead)
      lease_ready();
    if (left_.messages > 0 && (specials_ahead || row.next_position < row.log_end)) {
      take_in_ordered(group_);
      lease_ready();
    }
    reply_.more = reply_.more || row.next_position < row.log_end;
  }

private:
  /// The bodies at some positions, in order of position.
  using bodies = std::vector<transports::stored_message>;

  void lease_ready() {
    auto slices = group_.slices.ready(left_.messages);
    if (slices.empty())
      return;
    // Some may turn out to be gone or not due, with others behind them.
    reply_.more = true;

    std::vector<position> wanted;
    for (const auto& next : slices)
      for (const auto at : leasable(next))
        if (wanted.size() < left_.messages)
          wanted.push_back(at);
    const auto loaded = load_within_credit(wanted);

    auto remaining = wanted.size();
    for (auto& next : slices) {
      const auto count = std::min(leasable(next).size(), remaining);
      remaining -= count;
      if (count == 0)
        continue;
      if (next.keyed())
        lease_head(std::move(next), loaded);
      else
        lease_first(count, std::move(next), loaded);
    }
  }

  static std::span<const position> leasable(const slice& from) {
    const std::span all{from.positions};
    return from.keyed() && !all.empty() ? all.first(1) : all;
  }

  /// Spends the credit on the first of the positions, and cuts the list to those.
  bodies load_within_credit(std::vector<position>& wanted) {
    auto rising = wanted;
    std::ranges::sort(rising);
    auto chunks = group_.log.chunks_holding(rising);

    // A chunk is read whole for one message's sake, so scattered messages cost more than their
    // size.
    std::set<const chunk*> to_read;
    auto reading = left_;
    std::size_t affordable = 0;
    for (; affordable < wanted.size() && left_.messages > 0; ++affordable) {
      const auto* holder = chunk_at(chunks, wanted[affordable]);
      if (holder != nullptr && to_read.insert(holder).second) {
        if (reading.messages == 0) {
          left_.messages = 0;
          break;
        }
        transports::spend(reading, holder->size);
      }
      transports::spend(left_, holder != nullptr ? holder->size / holder->count() : 0);
    }
    if (affordable < wanted.size()) {
      wanted.resize(affordable);
      rising = wanted;
      std::ranges::sort(rising);
      chunks = group_.log.chunks_holding(rising);
    }

    bodies loaded;
    auto next = rising.begin();
    group_.log.read(chunks, [&](position at, record item) {
      while (next != rising.end() && *next < at)
        ++next;
      if (next != rising.end() && *next == at)
        loaded.push_back({at, copies_.copy(item)});
    });
    // Only dead letters are removed while they are owed.
    if (loaded.size() < rising.size() && !holds_dead_letters(group_.spec.destination))
      log::error(
          fmt::format("{}/{}: {} unfinished messages have been deleted from mailroom_chunks, "
                      "and are passed over; only a backup has them",
                      group_.spec.destination, group_.spec.name, rising.size() - loaded.size()));
    return loaded;
  }

  /// Null for a message that has been removed.
  static const message* body_at(const bodies& loaded, position at) {
    const auto found =
        std::ranges::lower_bound(loaded, at, {}, &transports::stored_message::position);
    return found != loaded.end() && found->position == at ? &found->body : nullptr;
  }

  void lease_head(slice chain, const bodies& loaded) {
    const auto head = chain.positions.front();
    const auto* body = body_at(loaded, head);
    if (body == nullptr)
      return group_.slices.advance_chain(std::move(chain));
    chain.wait_until(body->due_at().value_or(timestamp{}).time_since_epoch().count(), group_.now);
    if (chain.state == slice_state::waiting)
      return group_.slices.replace(std::move(chain));

    const auto history = chain.history;
    const auto lease = group_.slices.hold_head(std::move(chain), group_.key_lease_end);
    reply_.messages.push_back({*body, {lease, head}, history});
  }

  void lease_first(std::size_t count, slice from, const bodies& loaded) {
    auto taken = from.with({});
    for (const auto at : std::span{from.positions}.first(count)) {
      const auto* body = body_at(loaded, at);
      if (body == nullptr)
        continue;
      reply_.messages.push_back({*body, {group_.slices.next_id(), at}, from.history});
      if (from.history.lapses >= transports::suspect_lapses)
        hold(from.with({at}));
      else
        taken.positions.push_back(at);
    }
    if (!taken.positions.empty())
      hold(std::move(taken));
    from.positions.erase(from.positions.begin(),
                         from.positions.begin() + static_cast<std::ptrdiff_t>(count));
    group_.slices.replace(std::move(from));
  }

  /// The common case: one row leases a whole run of ordinary messages.
  void lease_from_log() {
    auto& row = group_.row;
    if (left_.messages == 0 || row.next_position >= row.log_end)
      return;
    const auto chunks =
        group_.log.chunks(row.next_position, row.log_end, left_, chunk_log::having::ordinaries);
    if (chunks.empty())
      row.next_position = row.log_end;
    else
      reply_.messages.reserve(
          reply_.messages.size() +
          std::min<std::size_t>(left_.messages, row.log_end - row.next_position));

    slice taken;
    group_.log.read(chunks, [&](position at, record item) {
      if (at < row.next_position || left_.messages == 0)
        return;
      row.next_position = at + 1;
      if (item.is_special())
        return;
      if (!taken.positions.empty() && at - taken.positions.front() >= widest_slice)
        hold(std::exchange(taken, {}));
      taken.positions.push_back(at);
      reply_.messages.push_back({copies_.copy(item), {group_.slices.next_id(), at}, {}});
      transports::spend(left_, item.packed().size());
    });
    if (!taken.positions.empty())
      hold(std::move(taken));
    row.next_special = std::max(row.next_special, row.next_position);
    reply_.more = reply_.more || row.next_position < row.log_end;
  }

  std::int64_t hold(slice leased) {
    leased.state = slice_state::held;
    leased.due_at = group_.lease_end;
    return group_.slices.add(std::move(leased));
  }

  locked_group& group_;
  transports::credit left_;
  transports::exchange_reply& reply_;
  message_builder copies_;
};

} // namespace

void claim(locked_group& group, const transports::exchange_request& request,
           transports::exchange_reply& reply) {
  if (request.fetch.messages == 0)
    return;
  claimant taker{group, request.fetch, reply};
  if (request.subscription->ordered)
    taker.claim_ordered();
  else
    taker.claim_unordered();
}

} // namespace mailroom::sql
