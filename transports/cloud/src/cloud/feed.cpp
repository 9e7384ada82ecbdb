// How messages reach a listener.

#include "cloud/feed.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::cloud {

using namespace std::chrono_literals;

feed::feed(service& remote, std::shared_ptr<const transports::subscription> wanted,
           const settings& from, std::int64_t number, const std::function<void()>& wake)
    : remote_{remote}, wanted_{std::move(wanted)}, lease_{transports::terms{from}.lease},
      hiding_{std::chrono::ceil<seconds>(lease_)},
      most_ahead_{static_cast<std::size_t>(from.integer("mailroom.messaging.max-in-flight")),
                  static_cast<std::size_t>(from.integer("mailroom.messaging.max-in-flight-size"))},
      number_{number}, wake_{wake}, polls_{remote, group().destination, hiding_, wake},
      notes_{remote} {}

void feed::use(const placement& place) {
  if (wanted_->ordered && !place.keeps_order)
    throw usage_error{fmt::format("{} keeps no order, so it cannot honour `ordered`; drop the "
                                  "option, or make it anew with message ordering",
                                  place.queues.front())};
  place_ = place;
  polls_.use(place.queues);
  if (!group().temporary)
    notes_.use(place.queues.front());
}

void feed::prepare(const transports::exchange_request& request, instant by) {
  chosen_.clear();
  lost_.clear();
  hungry_ = request.fetch.messages > 0;
  const bool has_notice = request.notice != transports::notice::none;
  // A poll that is cut off may still take messages, so at a pause they run on, and what they bring
  // goes back. At the end they stop first, or they would take what is about to be released.
  if (request.notice == transports::notice::leave)
    polls_.stop();
  paused_ = has_notice || (paused_ && !hungry_);

  take_in(by);
  // Now, so that they are under way while the settlements are.
  if (!has_notice && !needs_place())
    poll(request.fetch, by);
  settle(request, by);
  renew(request, by);
  take_in(by);
  shed(by);
  paused_ = paused_ && !hungry_;
  if (!needs_place())
    poll(request.fetch, by);
  choose(request.fetch, by);
}

transports::exchange_reply feed::finish() {
  transports::exchange_reply reply{.lost = std::move(lost_),
                                   .more = hungry_ && needs_place(),
                                   // One to receive, and one for which the next poll may wait.
                                   .round_trip = remote_.gateway().round_trip() * 2};
  reply.messages.reserve(chosen_.size());
  for (const auto next : std::exchange(chosen_, {})) {
    if (next->hidden_until == instant{}) {
      reply.more = true;
      continue;
    }
    reply.messages.push_back({next->item.body, {number_, ++leases_}, next->state.past});
    if (wanted_->ordered && !next->item.body.key().empty())
      busy_keys_.emplace(next->item.body.key());
    leased_.emplace(leases_, std::move(*next));
    ahead_.erase(next);
  }
  hungry_ = hungry_ && reply.messages.empty();
  reply.next_due = next_due();
  return reply;
}

std::optional<duration> feed::tend(instant by) {
  if (is_orphan()) {
    polls_.stop();
    paused_ = true;
  }
  take_in(by);
  shed(by);
  std::vector<held*> fading;
  for (auto& next : ahead_)
    if (next.hidden_until < steady_now() + std::min<duration>(duration{hiding_} * 2 / 3, 7s))
      fading.push_back(&next);
  extend(fading, by);
  const auto rested = polls_.rests_until();
  if (hungry_ && (!available().empty() || (rested && *rested <= steady_now())))
    wake_();
  return next_due();
}

void feed::take_in(instant by) {
  drop_lapsed();
  for (auto& [queue, arrived, hidden_until, overlong] : polls_.collect()) {
    if (!arrived.empty() && !std::exchange(checked_count_, true))
      check_count(arrived.front());
    const auto states = notes_.recall(arrived, by);
    for (std::size_t index = 0; index < arrived.size(); ++index)
      ahead_.push_back({std::move(arrived[index]), states[index], queue, hidden_until, overlong});
  }
}

void feed::check_count(const parcel& first) const {
  const auto& destination = group().destination;
  if (first.deliveries == 0 && !group().temporary && !holds_dead_letters(destination) &&
      !is_reply_channel(destination))
    log::warn(
        fmt::format("deliveries of '{}' are not counted, so a message that kills its process comes "
                    "back until it expires; see Permissions in this back end's manual",
                    destination));
}

std::vector<feed::parcels::iterator> feed::heads() {
  std::vector<parcels::iterator> first;
  std::unordered_set<std::string_view> seen;
  const auto now = steady_now();
  for (auto next = ahead_.begin(); next != ahead_.end(); ++next) {
    const auto key = next->item.body.key();
    if (!wanted_->ordered || key.empty() ||
        (seen.insert(key).second && !busy_keys_.contains(std::string{key})))
      first.push_back(next);
    else
      next->free_since = now;
  }
  return first;
}

std::vector<feed::parcels::iterator> feed::available() {
  auto first = heads();
  std::erase_if(first, [now = wall_now()](auto next) { return next->state.due > now; });
  return first;
}

void feed::poll(transports::credit wanted, instant by) {
  if (wanted.messages == 0)
    return;
  for (const auto next : available())
    if (wanted.messages > 0)
      transports::spend(wanted, next->item.body.packed().size());
  // Those behind a key are no use to the fetch, but they take room.
  auto room = most_ahead_;
  for (const auto& next : ahead_)
    if (room.messages > 0)
      transports::spend(room, next.item.body.packed().size());
  polls_.ask_for({std::min(wanted.messages, room.messages), wanted.bytes}, by);
}

void feed::choose(transports::credit wanted, instant by) {
  if (wanted.messages == 0)
    return;
  std::vector<parcels::iterator> chosen;
  std::vector<held*> short_of_a_lease;
  // The listener counts on nine tenths of one.
  const auto needed = steady_now() + lease_ * 92 / 100;
  for (const auto next : available()) {
    if (wanted.messages == 0)
      break;
    transports::spend(wanted, next->item.body.packed().size());
    chosen.push_back(next);
    if (next->hidden_until < needed || next->overlong)
      short_of_a_lease.push_back(&*next);
  }
  extend(short_of_a_lease, by);
  chosen_ = std::move(chosen);
}

std::optional<duration> feed::next_due() const {
  constexpr auto now_and_then = 200ms;
  std::optional<duration> soonest;
  if (!ahead_.empty() || (polls_.is_polling() && !hungry_))
    soonest = now_and_then;
  const auto now = wall_now();
  for (const auto& next : ahead_)
    if (next.state.due > now - now_and_then && (hungry_ || next.state.due > now))
      transports::keep_sooner(soonest, std::max<duration>(next.state.due - now, 5ms));
  if (const auto rested = polls_.rests_until(); rested && hungry_)
    transports::keep_sooner(
        soonest, std::max<duration>(std::chrono::ceil<duration>(*rested - steady_now()), 50ms));
  return soonest;
}

} // namespace mailroom::cloud
