// How messages leave a listener.

#include "cloud/feed.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::cloud {
namespace {

using namespace std::chrono_literals;
using transports::outcome;

message due_at(timestamp due, const message& original, message_builder& builder) {
  const auto headers = original.headers();
  return builder.build({.id = original.id(),
                        .key = original.key(),
                        .payload = original.payload(),
                        .headers = &headers,
                        .priority = original.priority(),
                        .due_at = due > wall_now() ? std::optional{due} : std::nullopt,
                        .expires_at = original.expires_at(),
                        .only_group = original.only_group()});
}

} // namespace

feed::held* feed::find(transports::receipt receipt) {
  const auto found = leased_.find(receipt.item);
  return receipt.lease == number_ && found != leased_.end() ? &found->second : nullptr;
}

void feed::end_lease(std::int64_t item) {
  const auto ended = leased_.extract(item);
  if (!ended || ended.mapped().lapsed || !wanted_->ordered)
    return;
  if (const auto key = busy_keys_.find(std::string{ended.mapped().item.body.key()});
      key != busy_keys_.end())
    busy_keys_.erase(key);
}

void feed::settle(const transports::exchange_request& request, instant by) {
  std::vector<held*> finished;
  std::vector<held*> returned;
  for (const auto& next : request.settle) {
    auto* const one = find(next.receipt);
    if (next.outcome == outcome::trial && (one == nullptr || one->lapsed))
      lost_.push_back(next.receipt);
    if (one == nullptr)
      continue;
    if (next.outcome == outcome::done || next.outcome == outcome::expired) {
      finished.push_back(one);
    } else if (one->lapsed) {
      // The handle may now hide the message from, or show it beside, its new holder.
    } else if (next.outcome == outcome::trial) {
      one->state.shared = true;
      auto if_it_dies = one->state;
      if_it_dies.past = {next.attempt, one->state.past.lapses + 1, next.deaths};
      notes_.remember(one->item.id, if_it_dies);
    } else {
      const bool retries = next.outcome == outcome::retry;
      one->state.past = {next.attempt, one->state.past.lapses, next.deaths};
      // Rounded up, so that it is never early.
      one->state.due = retries && next.wait > 0ms ? wall_now() + next.wait + 1ms : timestamp{};
      // To other processes a release looks like a lapse, and a second one would make a suspect.
      one->wants_copy = retries || (one->item.lane.empty() && one->item.deliveries > 1);
      returned.push_back(one);
    }
  }
  part_with(std::move(finished), returned, by);
  for (const auto& next : request.settle)
    if (next.outcome != outcome::trial && next.receipt.lease == number_)
      end_lease(next.receipt.item);
}

void feed::renew(const transports::exchange_request& request, instant by) {
  std::vector<held*> renewed;
  for (const auto receipt : request.renew)
    if (auto* const one = find(receipt); one != nullptr && !one->lapsed)
      renewed.push_back(one);
  extend(renewed, by);
  for (const auto receipt : request.renew)
    if (const auto* const one = find(receipt); one == nullptr || one->hidden_until < steady_now())
      lost_.push_back(receipt);
}

void feed::extend(const std::vector<held*>& wanted, instant by) {
  std::map<std::string, std::vector<held*>> queues;
  for (auto* const next : wanted)
    queues[next->queue].push_back(next);
  for (const auto& [queue, members] : queues) {
    std::vector<hiding> hidings;
    hidings.reserve(members.size());
    for (const auto* const next : members)
      hidings.push_back({next->item.handle, hiding_});
    const auto until = steady_now() + hiding_;
    const auto taken = remote_.hide(queue, hidings, by);
    for (std::size_t index = 0; index < members.size(); ++index) {
      members[index]->hidden_until = taken[index] ? until : instant{};
      members[index]->overlong = false;
    }
  }
}

void feed::drop_lapsed() {
  const auto now = steady_now();
  // The service gives a lane again from the message that lapsed, so those behind it go too.
  std::unordered_set<std::string> broken;
  const auto breaks = [&](const held& one) {
    if (!one.item.lane.empty())
      broken.insert(one.item.lane);
  };
  for (auto rest = leased_.begin(); rest != leased_.end();) {
    auto& [item, one] = *rest++;
    if (one.lapsed) {
      // Kept for a while, since a message that is finished after all can still be removed.
      if (now > one.free_since + 10min)
        end_lease(item);
    } else if (one.hidden_until < now) {
      breaks(one);
      if (const auto key = busy_keys_.find(std::string{one.item.body.key()});
          key != busy_keys_.end())
        busy_keys_.erase(key);
      one.lapsed = true;
      one.free_since = now;
    }
  }
  ahead_.remove_if([&](const held& next) {
    if (next.hidden_until < now)
      breaks(next);
    return next.hidden_until < now || broken.contains(next.item.lane);
  });
}

void feed::shed(instant by) {
  const auto now = wall_now();
  const auto hoarded_since = steady_now() - 300ms - remote_.gateway().round_trip() * 4;
  std::vector<held*> returned;
  for (const auto next : heads()) {
    const auto& item = next->item;
    if (next->state.due >= now + 1s) {
      // A copy frees its lane, and starts the count of deliveries and the retention anew.
      next->wants_copy = !item.lane.empty() || item.deliveries > 1 ||
                         (item.deliveries == 0 && item.sent_at < now - 1h);
      returned.push_back(&*next);
    } else if (next->state.due > now && !paused_) {
      // The services count in seconds, so the rest of a wait passes here.
      next->free_since = steady_now();
    } else if (paused_ || (!hungry_ && next->free_since < hoarded_since)) {
      next->wants_copy = item.lane.empty() && item.deliveries > 1;
      returned.push_back(&*next);
    }
  }
  part_with({}, returned, by);
}

bool feed::keeps_its_place(const held& one) const {
  // In the end the order is given up, and not the message.
  const auto limits = remote_.limits();
  return wanted_->ordered && !one.item.lane.empty() &&
         one.item.sent_at + limits.retention - 24h > wall_now();
}

void feed::make_copies(const std::vector<held*>& returned, instant by) {
  std::vector<held*> originals;
  std::vector<outgoing> copies;
  message_builder builder{group().destination};
  for (auto* const next : returned) {
    if (next->wants_copy && !next->copied && !keeps_its_place(*next)) {
      originals.push_back(next);
      copies.push_back({due_at(next->state.due, next->item.body, builder), next->state.past, true,
                        next->item.shared});
    }
  }
  if (copies.empty() || place_.copies.empty())
    return;
  try {
    const auto taken = remote_.put(place_.copies, copies, by);
    for (std::size_t index = 0; index < originals.size(); ++index)
      originals[index]->copied = taken[index];
  } catch (const needs_repair& cause) {
    if (!std::exchange(warned_, true))
      log::warn(fmt::format("retries of '{}' wait in place, where few can be counted: {}",
                            group().destination, cause.what()));
  }
}

void feed::part_with(std::vector<held*> finished, const std::vector<held*>& returned, instant by) {
  make_copies(returned, by);

  std::map<std::string, std::vector<hiding>> hidings;
  std::unordered_map<std::string, seconds> lanes;
  std::unordered_set<const held*> gone{returned.begin(), returned.end()};
  const auto hide = [&](held& one, seconds time) {
    notes_.remember(one.item.id, one.state);
    hidings[one.queue].push_back({one.item.handle, time});
  };
  for (auto* const next : returned) {
    if (next->copied) {
      finished.push_back(next);
      continue;
    }
    const auto time = std::clamp(std::chrono::floor<seconds>(next->state.due - wall_now()), 0s,
                                 remote_.limits().longest_hiding);
    next->state.shared =
        next->state.shared || next->state.past.attempt != next->item.past.attempt ||
        next->state.due > std::max(wall_now(), next->item.body.due_at().value_or(timestamp{}));
    hide(*next, time);
    if (!next->item.lane.empty())
      lanes.emplace(next->item.lane, time);
  }
  // Those behind them would otherwise overtake.
  for (auto& next : ahead_)
    if (const auto lane = lanes.find(next.item.lane);
        lane != lanes.end() && gone.insert(&next).second)
      hide(next, lane->second);

  notes_.flush(by);
  for (const auto& [queue, wanted] : hidings)
    remote_.hide(queue, wanted, by);

  std::map<std::string, std::vector<std::string>> removals;
  for (const auto* const next : finished)
    removals[next->queue].push_back(next->item.handle);
  for (const auto& [queue, handles] : removals)
    remote_.remove(queue, handles, by);
  for (const auto* const next : finished)
    notes_.forget(next->item.id, next->state);
  notes_.flush(by);
  if (!gone.empty())
    ahead_.remove_if([&](const held& next) { return gone.contains(&next); });
}

} // namespace mailroom::cloud
