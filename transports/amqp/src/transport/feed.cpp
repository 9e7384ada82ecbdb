#include "transport/feed.hpp"

#include "transport/waits.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;
using transports::outcome;

constexpr duration longest_ahead = 250ms;
// A quorum queue of 3.10 shuffles a longer run that is given back at once.
constexpr std::uint64_t most_in_order = 16;

} // namespace

feed::feed(client& broker, const layout& names, const transports::group_spec& group,
           std::string queue, std::int64_t number)
    : broker_{broker}, names_{names}, queue_{std::move(queue)}, number_{number},
      temporary_{group.temporary}, channel_{broker.open(client::role::reading, group.destination)},
      notes_{broker, queue_} {
  channel_->limit_arrivals(names.most_bytes_ahead());
  if (temporary_ || queue_ != names.of(group.destination).queue)
    is_auto_delete_ = false;
  else
    due_keys_ = {queue_of(queue_, ""), group.destination};
}

/// Only a plain queue can be classic, and so be down. A feed ends with it, so the next one looks.
/// It does so ever more seldom, since other listeners may be holding what it is looking for.
void feed::recover() {
  if (due_keys_.empty() || steady_now() < recover_at_)
    return;
  const auto pause = std::exchange(recovery_pause_, std::min<duration>(recovery_pause_ * 4, 6h));
  recover_at_ = steady_now() + pause;
  unless_refused(AMQP_NOT_FOUND, [this] { recover_due(broker_, queue_, due_keys_); });
}

/// The end of its last consumer would delete an auto-delete queue, with all that it holds.
bool feed::must_keep_consumer() {
  if (is_consuming() && !is_auto_delete_.has_value())
    is_auto_delete_ = broker_.is_auto_delete(queue_);
  return is_consuming() && is_auto_delete_.value_or(false);
}

std::deque<feed::entry>::iterator feed::at_or_after(std::int64_t tag) {
  // Tags seldom have gaps.
  const auto guess = entries_.empty() ? -1 : tag - entries_.front().leased.receipt.item;
  if (guess >= 0 && guess < std::ssize(entries_) &&
      (entries_.begin() + guess)->leased.receipt.item == tag)
    return entries_.begin() + guess;
  return std::ranges::lower_bound(entries_, tag, {},
                                  [](const entry& next) { return next.leased.receipt.item; });
}

std::size_t feed::count_after(std::int64_t tag) {
  return static_cast<std::size_t>(entries_.end() - at_or_after(tag + 1));
}

feed::entry* feed::find_held(const transports::receipt& given) {
  const auto found = at_or_after(given.item);
  const bool is_held =
      found != entries_.end() && found->leased.receipt == given && found->is == stage::held;
  return is_held ? &*found : nullptr;
}

bool feed::settle(const transports::settlement& ending) {
  auto* const over = find_held(ending.receipt);
  if (over == nullptr)
    return false;
  over->leased.history.attempt = ending.attempt;
  over->leased.history.deaths = ending.deaths;
  if (ending.outcome == outcome::retry)
    move_later(*over, ending.wait);
  else if (ending.outcome == outcome::release)
    release(*over);
  else if (ending.outcome != outcome::trial)
    end(*over, stage::done);
  else if (!temporary_ && over->trial_note == 0)
    over->trial_note = notes_.hold(std::array{notes::lapsed(over->leased)});
  return true;
}

bool feed::renew(const transports::receipt& held, instant now) {
  auto* const found = find_held(held);
  if (found != nullptr)
    found->since = now;
  return found != nullptr;
}

void feed::end(entry& over, stage as) {
  over.is = as;
  last_ended_ = std::max(last_ended_, over.leased.receipt.item);
}

void feed::move_later(entry& over, duration wait) {
  over.is = stage::moving;
  moves_.push_back({over.leased.receipt.item, wait});
}

void feed::release(entry& over) {
  // A quorum queue may drop a message that is given back too often, so a fresh copy replaces it.
  if (over.is_counted)
    return move_later(over, 0ms);
  end(over, stage::back);
  gives_back_ = true;
}

void feed::pause() {
  gives_back_ = true;
}

void feed::commit() {
  if (!gives_back_) {
    tell_endings();
  } else {
    // What came ahead goes back too, or it would overtake what was released.
    consume(0);
    for (auto next = at_or_after(last_fetched_ + 1); next != entries_.end(); ++next)
      if (next->is == stage::ahead)
        release(*next);
    last_fetched_ = last_tag_;
    tell_endings();
    for (const auto tag : channel_->limit_arrivals(names_.most_bytes_ahead()))
      channel_->give_back(tag);
    channel_->catch_up();
    gives_back_ = false;
  }
  while (!moves_.empty()) {
    publish_moves();
    tell_endings();
    if (moves_sent_ > 0 || mover_->is_blocked())
      break;
  }
}

/// While the broker blocks publishers, the originals simply stay with us.
void feed::publish_moves() {
  if (!mover_ || !mover_->is_usable()) {
    mover_ = broker_.open(client::role::writing);
    moves_sent_ = 0;
  }
  const auto put_off = [&](entry& unmoved) {
    log::warn(fmt::format("RabbitMQ did not take the retry of message {}, so it comes back to '{}' "
                          "when its lease ends",
                          unmoved.leased.body.id(), queue_));
    unmoved.is = stage::held;
  };
  if (moves_sent_ == 0 && mover_->is_blocked())
    return;
  if (moves_sent_ == 0) {
    // Not the queue's name, which as a destination's leads to every group.
    const target due{"", queue_of(queue_, "")};
    // If this throws, the channel goes, and no confirm of its own is taken for that of another.
    auto over = std::move(mover_);
    for (const auto& next : moves_) {
      auto& [body, receipt, history] = at_or_after(next.tag)->leased;
      if (next.wait <= 0ms) {
        over->publish({"", queue_}, body, history);
        continue;
      }
      broker_.now_and_then(fmt::format("due {} {}", due.key, number_),
                           [&] { bind_for_waits(broker_, queue_, due.key); });
      publish_later(broker_, *over, next.wait, due, body, history);
    }
    mover_ = std::move(over);
    moves_sent_ = moves_.size();
  }

  const auto fates = mover_->confirms(false);
  for (std::size_t index = 0; index < fates.size(); ++index) {
    auto& original = *at_or_after(moves_[index].tag);
    if (fates[index] == fate::taken)
      end(original, stage::done);
    else
      put_off(original);
  }
  moves_.erase(moves_.begin(), moves_.begin() + std::ssize(fates));
  moves_sent_ -= fates.size();
}

void feed::tell_endings() {
  if (last_ended_ == 0)
    return;
  const auto last = at_or_after(last_ended_ + 1);
  std::vector<notes::line> suspects;
  for (auto next = entries_.begin(); next != last; ++next)
    if (next->is == stage::back && next->leased.history.lapses > 0 && !temporary_)
      suspects.push_back(notes::standing(next->leased));
  notes_.leave(suspects);

  // From the front, one frame serves for each run that ended alike.
  bool all_ended = true;
  std::size_t settled = 0;
  for (auto next = entries_.begin(); next != last; ++next) {
    if (next->is < stage::done) {
      all_ended = false;
      continue;
    }
    for (const auto note : {next->watch_note, next->trial_note})
      if (note != 0)
        notes_.drop(note);
    settled += next->is == stage::done ? 1 : 0;
    const bool ends_run = next->is == stage::back && next->tag() % most_in_order == 0;
    if (all_ended && !ends_run && next + 1 != last && (next + 1)->is == next->is)
      continue;
    if (next->is == stage::done)
      channel_->acknowledge(next->tag(), all_ended);
    else
      channel_->give_back(next->tag(), all_ended);
  }
  channel_->flush();
  // Backwards, so that what came ahead is not moved.
  const auto kept = std::remove_if(std::reverse_iterator{last}, entries_.rend(),
                                   [](const entry& next) { return next.is >= stage::done; });
  entries_.erase(entries_.begin(), kept.base());
  last_ended_ = 0;
  window_.count_settled(settled, steady_now());
}

void feed::absorb() {
  channel_->take_arrivals(arrivals_);
  const auto now = steady_now();
  std::size_t bytes = 0;
  for (auto& next : arrivals_) {
    bytes += next.leased.body.packed().size();
    next.leased.receipt = {number_, last_tag_ = static_cast<std::int64_t>(next.tag)};
    entries_.push_back({.leased = std::move(next.leased),
                        .since = now,
                        .needs_watch = next.redelivered && !temporary_,
                        .is_counted = next.counted > 0});
    if (next.is_probe)
      end(entries_.back(), stage::done);
  }
  if (!arrivals_.empty())
    usual_size_ = bytes / arrivals_.size();
  arrivals_.clear();
}

/// A quorum queue takes back what is on its way to a consumer that is cancelled, and delivers it
/// again out of order. Nothing is on its way once the window is full or the queue empty.
void feed::await_deliveries() {
  const auto is_full = [this] {
    absorb();
    return count_after(last_earlier_) >= window_.size() || channel_->has_passed_over();
  };
  const amqp_queue_declare_t question{.queue = bytes_of(queue_), .passive = 1};
  const auto until = steady_now() + longest_ahead;
  while (!is_full() && channel_->call(AMQP_QUEUE_DECLARE_METHOD, question).messages > 0 &&
         !is_full() && steady_now() < until)
    std::this_thread::sleep_for(1ms);
}

void feed::consume(std::size_t prefetch) {
  if (must_keep_consumer())
    return absorb();
  const auto name = [this] { return fmt::format("mailroom-{}", consumers_made_); };
  if (window_.size() > 0) {
    await_deliveries();
    channel_->call(AMQP_BASIC_CANCEL_METHOD, amqp_basic_cancel_t{bytes_of(name())});
  }
  absorb();
  last_earlier_ = last_tag_;
  window_.resize(prefetch);
  if (prefetch == 0)
    return;
  // Under a name that it has seen before, a quorum queue of 3.10 delivers messages twice.
  ++consumers_made_;
  channel_->put(AMQP_BASIC_QOS_METHOD,
                amqp_basic_qos_t{.prefetch_count = static_cast<std::uint16_t>(prefetch)});
  channel_->put(AMQP_BASIC_CONSUME_METHOD,
                amqp_basic_consume_t{.queue = bytes_of(queue_), .consumer_tag = bytes_of(name())});
  channel_->answer();
  channel_->answer();
}

void feed::prepare(transports::credit wanted,
                   const std::function<bool(const message&)>& is_finished) {
  if (count_after(last_fetched_) < wanted.messages)
    absorb();
  if (count_after(last_fetched_) == 0 && channel_->has_passed_over()) {
    pause();
    commit();
  }
  const auto ahead = count_after(last_fetched_);
  const auto present = count_after(last_earlier_);
  const auto credit = std::clamp<std::size_t>(wanted.bytes / usual_size_, 1, wanted.messages);
  if (const auto size = window_.better({.credit = credit,
                                        .in_hand = present - std::min(present, ahead),
                                        .ahead = ahead,
                                        .ahead_from_earlier = ahead - std::min(present, ahead)},
                                       steady_now()))
    consume(*size);

  std::vector<transports::leased_message*> to_watch;
  last_prepared_ = last_fetched_;
  const auto first = at_or_after(last_fetched_ + 1);
  auto next = first;
  for (; next != entries_.end() && wanted.messages > 0; ++next) {
    last_prepared_ = next->leased.receipt.item;
    if (next->is == stage::ahead && next->needs_watch && is_finished(next->leased.body))
      end(*next, stage::done);
    if (next->is != stage::ahead)
      continue;
    transports::spend(wanted, next->leased.body.packed().size());
    if (next->needs_watch)
      to_watch.push_back(&next->leased);
  }
  if (!to_watch.empty()) {
    const auto note = notes_.watch(to_watch);
    std::for_each(first, next, [&](entry& each) {
      if (each.is == stage::ahead && std::exchange(each.needs_watch, false))
        each.watch_note = note;
    });
  }
  tell_endings();
}

std::vector<transports::leased_message> feed::hand_out() {
  const auto first = at_or_after(last_fetched_ + 1);
  const auto last = at_or_after(last_prepared_ + 1);
  const auto now = steady_now();
  std::vector<transports::leased_message> fetched;
  fetched.reserve(static_cast<std::size_t>(last - first));
  std::for_each(first, last, [&](entry& next) {
    next.is = stage::held;
    next.since = now;
    fetched.push_back(next.leased);
  });
  last_fetched_ = last_prepared_;
  return fetched;
}

bool feed::tend(bool is_awaited) {
  recover();
  const auto now = steady_now();
  const auto first_ahead = at_or_after(last_fetched_ + 1);
  const bool is_stale = first_ahead != entries_.end() && now - first_ahead->since > longest_ahead;
  // The listener that was given these has been restarted, or has stood still.
  std::for_each(entries_.begin(), first_ahead, [&](entry& next) {
    if (next.is != stage::held || now - next.since <= names_.lease())
      return;
    ++next.leased.history.lapses;
    release(next);
  });
  if (is_stale && !must_keep_consumer())
    pause();
  else if (first_ahead == entries_.end() && !is_awaited)
    absorb();
  commit();
  return !moves_.empty() || count_after(last_fetched_) > 0 ||
         (!is_awaited && count_after(last_earlier_) < window_.size());
}

void feed::for_each_held(
    const std::function<void(const transports::leased_message&)>& visit) const {
  for (const auto& next : entries_)
    if (next.is == stage::held)
      visit(next.leased);
}

} // namespace mailroom::amqp
