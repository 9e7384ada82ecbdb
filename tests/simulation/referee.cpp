#include "referee.hpp"

#include <mailroom/dead_letters.hpp>

#include <algorithm>
#include <array>

namespace simulation {
namespace {

using transports::outcome;

int index_in(std::string_view text) {
  return std::stoi(std::string{text.substr(text.find_first_of("0123456789"))});
}

duration backoff_after(int attempt, const mailroom::retry_options& retry) {
  auto wait = *retry.backoff;
  for (; attempt > 1; --attempt)
    wait = std::min(wait * static_cast<int>(*retry.multiplier), *retry.max_backoff);
  return wait;
}

} // namespace

referee::referee(world& sim, const plan& planned)
    : sim_{sim}, plan_{planned}, duties_(planned.groups.size()),
      sole_holder_(planned.groups.size()), is_shared_(planned.groups.size()),
      replies_(planned.messages.size()),
      unfinished_{planned.groups.size() * planned.messages.size()} {
  for (int group = 0; group < std::ssize(duties_); ++group)
    for (int message = 0; message < std::ssize(planned.messages); ++message)
      duties_[group].push_back({group, message});
}

const planned_message& referee::message_of(const delivery& held) const {
  return plan_.messages[held.of->message];
}

const mailroom::listen_options& referee::options_of(const delivery& held) const {
  return plan_.groups[held.of->group];
}

bool referee::is_undisturbed(const delivery& held) const {
  return held.holder != nullptr && !held.holder->process->disturbed && !clock_jumped_since(held);
}

std::string referee::first_unfinished() const {
  for (const auto& group : duties_)
    for (const auto& next : group)
      if (!next.finished)
        return fmt::format("g{}:{}", next.group, next.message);
  return {};
}

void referee::fetched(listener_status* by, int group, const transports::leased_message& leased) {
  auto& owed = duties_[group][index_in(leased.body.id())];
  const auto& history = leased.history;
  const auto& added = deliveries_[leased.receipt] = {
      fmt::format("g{}:{}", group, owed.message), &owed,   by,
      static_cast<int>(deliveries_.size()),       history, sim_.now()};
  sim_.note("{} is leased to {} (attempt {}, lapses {}, deaths {})", added.name,
            by ? std::string_view{by->name} : "nobody", history.attempt, history.lapses,
            history.deaths);
  sim_.require(!owed.finished, "rule 2: {} comes again after it was finished", added.name);
  sim_.require(history.attempt == owed.attempt, "rule 4: {} is on attempt {}, not {}", added.name,
               history.attempt, owed.attempt);
  sim_.require(sim_.now() >= owed.not_before || clock_jumped_since(*owed.latest),
               "rule 4: the wait of {} was cut short", added.name);
  owed.not_before = {};
  if (owed.latest != nullptr && !owed.latest->settled)
    check_takeover(*owed.latest);
  owed.latest = &added;

  const bool changed_hands = sole_holder_[group] != nullptr && sole_holder_[group] != by;
  is_shared_[group] = is_shared_[group] || changed_hands || !by || history.lapses > 0;
  sole_holder_[group] = by;
}

void referee::check_takeover(const delivery& old) {
  sim_.require(!is_undisturbed(old), "rule 6: {} lost the lease of {} with no fault to cause it",
               old.holder ? std::string_view{old.holder->name} : "", old.name);
  if (old.running == nullptr || !old.holder->process->alive || clock_jumped_since(old))
    return;
  sim_.require(mailroom::steady_now() > old.running->lease_until.load(),
               "rule 6: {} is sure of its lease on {}, which has passed on", old.holder->name,
               old.name);
  sim_.require(old.running->interrupted != job::interruption::none || old.running->abandoned ||
                   sim_.now() <= old.holder->process->held_up_until + 50ms,
               "rule 6: {} has passed on, and its handler in {} was not told to stop", old.name,
               old.holder->name);
}

void referee::call_began(std::span<job* const> batch) {
  std::erase_if(running_, [](const delivery* next) { return !next->holder->process->alive; });
  const auto others = running_.size();
  for (const auto* member : batch) {
    auto& begun = deliveries_.at(member->leased.receipt);
    check_start(begun);
    for (const auto* other : std::span{running_}.first(others))
      check_beside(begun, *other);
    if (!begun.began) {
      check_not_hoarded(begun);
      check_order(begun);
    }
    sim_.require(batch.size() == 1 || !begun.on_trial, "rule 7: {} is tried in a batch",
                 begun.name);
    begun.began = true;
    begun.running = member;
    ++begun.of->runs;
    running_.push_back(&begun);
  }
}

void referee::check_start(const delivery& begun) {
  sim_.require(!begun.holder->stop_by, "rule 10: {} begins in a shutdown", begun.name);
  sim_.require(!begun.settled && !begun.running, "rule 6: {} begins twice", begun.name);
  sim_.require(begun.of->latest == &begun || clock_jumped_since(begun),
               "rule 6: {} begins in {}, which has lost it", begun.name, begun.holder->name);
  sim_.require(begun.history.lapses < 2 || begun.on_trial,
               "rule 7: {} begins before its trial is recorded", begun.name);
  sim_.require(begun.history.deaths < 3, "rule 7: {} begins after three deaths", begun.name);
}

void referee::check_beside(const delivery& begun, const delivery& other) {
  const auto& key = message_of(begun).key;
  sim_.require(other.holder != begun.holder || key.empty() || message_of(other).key != key,
               "rule 9: {} runs beside {}, which has its key", begun.name, other.name);
  sim_.require(other.holder->process != begun.holder->process || !begun.on_trial ||
                   !other.on_trial || other.running->abandoned,
               "rule 7: {} and {} are on trial together", begun.name, other.name);
}

void referee::check_order(const delivery& begun) {
  const auto& message = message_of(begun);
  if (message.key.empty())
    return;
  auto& last = last_begun_[{begun.holder, message.key}];
  sim_.require(std::exchange(last, begun.number) <= begun.number,
               "rule 9: {} was overtaken in {} by another of its key", begun.name,
               begun.holder->name);

  const bool ordered = options_of(begun).ordered;
  const auto group = begun.of->group;
  if (!ordered && (is_shared_[group] || begun.holder->process->lost_an_actor))
    return;
  for (const auto& earlier : std::span{duties_[group]}.first(begun.of->message)) {
    const auto& other = plan_.messages[earlier.message];
    const bool had_its_turn = !ordered && (earlier.runs > 0 || other.delay > 0ms || other.expires);
    sim_.require(other.key != message.key || earlier.finished || had_its_turn,
                 "rule 9: {} overtakes message {}, which has its key", begun.name, earlier.message);
  }
}

/// One that waits for its key or its trial is left out, as no peer could do better.
void referee::check_not_hoarded(const delivery& held) {
  if (is_undisturbed(held) && message_of(held).key.empty() && held.history.lapses < 2)
    sim_.require(sim_.now() - held.fetched_at <= 500ms, "rule 8: {} hoarded {}", held.holder->name,
                 held.name);
}

void referee::run_ended(const job& over, const ending& how) {
  auto& ended = deliveries_.at(over.leased.receipt);
  ended.running = nullptr;
  ended.ended = how;
  ended.in_shutdown = ended.holder->stop_by.has_value();
  std::erase(running_, &ended);
}

void referee::settled(const transports::settlement& said, bool holds) {
  constexpr std::array verbs{"done", "expired", "to be retried", "released", "on trial"};
  auto& over = deliveries_.at(said.receipt);
  sim_.note("{} says {} is {}{}", over.holder->name, over.name,
            said.dead && said.outcome == outcome::done ? "a dead letter"
                                                       : verbs.at(static_cast<int>(said.outcome)),
            holds ? "" : ", which the broker ignores");
  // A report is repeated until it is answered.
  if (over.settled)
    return;
  sim_.require(holds || !is_undisturbed(over), "rule 6: the lease of {} lapsed with no fault",
               over.name);
  const bool is_trial = said.outcome == outcome::trial;
  sim_.require(said.deaths == over.history.deaths + (is_trial ? 1 : 0),
               "rule 7: the deaths of {} are miscounted", over.name);
  if (is_trial) {
    over.on_trial = over.on_trial || holds;
    return;
  }

  if (said.outcome == outcome::release)
    check_release(over, said);
  else if (said.outcome == outcome::retry)
    check_retry(over, said);
  else
    check_done(over, said);
  over.settled = true;
  if (!holds)
    return;
  over.of->attempt = said.attempt;
  over.of->not_before = sim_.now() + said.wait;
  over.of->finished = said.outcome == outcome::done || said.outcome == outcome::expired;
  unfinished_ -= over.of->finished ? 1 : 0;
}

void referee::check_done(const delivery& over, const transports::settlement& said) {
  sim_.require(!over.running, "rule 2: {} is acknowledged while its handler runs", over.name);
  if (said.outcome == outcome::expired)
    return sim_.require(message_of(over).expires.has_value(), "rule 2: {} expires", over.name);
  sim_.require(!message_of(over).is_request || !is_undisturbed(over) ||
                   replies_[over.of->message] > 0,
               "the request {} is acknowledged before it is answered", over.name);
  if (!said.dead)
    return sim_.require(over.ended.succeeded, "rule 2: {} is acknowledged, and was not handled",
                        over.name);
  const bool out_of_attempts = over.ended.blamed && !over.in_shutdown &&
                               over.history.attempt == options_of(over).retry.max_attempts;
  sim_.require(over.ended.rejected || out_of_attempts || over.history.deaths >= 3,
               "rule 5: {} is a dead letter for no reason", over.name);
  sim_.require(over.of->is_dead_letter, "rule 5: {} is acknowledged, and is in no dead letters",
               over.name);
}

void referee::check_retry(const delivery& over, const transports::settlement& said) {
  const auto attempt = over.history.attempt;
  const auto& retry = options_of(over).retry;
  sim_.require(!over.running, "rule 6: {} is retried while its handler runs", over.name);
  if (over.ended.postponed)
    return sim_.require(said.attempt == attempt && said.wait == over.ended.postponed,
                        "rule 4: {} is not postponed as its handler asked", over.name);
  sim_.require(over.ended.blamed && !over.ended.rejected, "rule 4: {} is retried for no reason",
               over.name);
  sim_.require(!over.in_shutdown, "rule 10: a shutdown costs {} an attempt", over.name);
  sim_.require(said.attempt == attempt + 1 && said.attempt <= retry.max_attempts,
               "rule 4: attempt {} of {} follows attempt {}", said.attempt, over.name, attempt);
  sim_.require(said.wait == backoff_after(attempt, retry),
               "rule 4: {} waits {} ms after attempt {}", over.name, said.wait.count(), attempt);
}

void referee::check_release(const delivery& over, const transports::settlement& said) {
  const auto stop_by = over.holder->stop_by;
  const bool abandoned = stop_by && sim_.now() >= *stop_by;
  sim_.require(said.attempt == over.history.attempt && said.wait == 0ms,
               "rule 10: a release costs {} an attempt or a wait", over.name);
  sim_.require(abandoned || (!over.running && !over.ended.succeeded),
               "rule 6: {} is released though its handler runs or succeeded", over.name);
  sim_.require(!over.ended.blamed || stop_by || !is_undisturbed(over),
               "rule 4: a failure of {} is not counted", over.name);
  if (!over.began)
    check_not_hoarded(over);
}

void referee::published(const mailroom::message& stored) {
  if (stored.destination() == reply_channel) {
    ++replies_[index_in(*stored.header(mailroom::correlation_header))];
    return;
  }
  const auto message = index_in(stored.id());
  auto& failed = duties_[index_in(*stored.header(mailroom::group_header))][message];
  failed.is_dead_letter = true;
  sim_.note("g{}:{} is written to the dead letters: {}", failed.group, message,
            stored.header(mailroom::error_header).value_or(""));
  sim_.require(stored.key() == plan_.messages[message].key && stored.payload() == stored.id() &&
                   stored.header(mailroom::origin_header) == destination,
               "rule 5: the dead letter of message {} is not whole", message);

  // Until it is a suspect, a killer may run beside one. It takes two to do that three times.
  const auto killers = std::ranges::count(plan_.messages, nature::kills, &planned_message::nature) *
                       std::ssize(plan_.groups);
  sim_.require(!stored.header(mailroom::error_header)->starts_with("its process died") ||
                   plan_.messages[message].nature == nature::kills || killers > 1 ||
                   plan_.faults > 0,
               "rule 7: message {} is a dead letter for another's deaths", message);
}

void referee::drained(const listener_status& listener) {
  for (const auto& [receipt, held] : deliveries_)
    sim_.require(held.holder != &listener || held.settled || !is_undisturbed(held),
                 "rule 10: {} ends with the lease of {}", listener.name, held.name);
}

} // namespace simulation
