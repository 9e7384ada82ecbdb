#include "messaging/ledger.hpp"

#include "connections/link.hpp"
#include "messaging/compression.hpp"
#include "messaging/replies.hpp"
#include "messaging/verdict.hpp"

#include <mailroom/dead_letters.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace mailroom::detail {
namespace {

using transports::outcome;

std::string describe(const job& failed, const verdict& fate, const listener_terms& terms) {
  const auto next_step =
      !fate.dead ? fmt::format("it is retried in {}", format_duration(fate.settlement.wait))
      : terms.group().temporary
          ? std::string{"it is passed over"}
          : fmt::format("it goes to {}{}", terms.group().destination, dead_letter_suffix);
  return fmt::format("{}: message {} failed on attempt {}, and {}: {}", terms.name(),
                     failed.body().id(), failed.leased.history.attempt, next_step, fate.why);
}

} // namespace

ledger::ledger(std::shared_ptr<dispatcher> work, std::atomic_flag& trial_under_way)
    : work_{std::move(work)}, terms_{work_->terms()}, trial_under_way_{trial_under_way} {}

ledger::~ledger() {
  if (on_trial_ != nullptr)
    end_trial();
  for (auto* left : {&open_, &to_settle_, &settling_})
    work_->inherit(*left);
}

template <class Visit>
void ledger::each_unsettled(Visit visit) {
  for (auto* jobs : {&open_, &to_bury_, &burying_, &to_answer_, &answering_})
    for (auto& next : *jobs)
      visit(next);
}

instant ledger::lease_end(instant asked_at) const {
  // A little short, so that a handler is told to stop before a peer can start.
  return asked_at + terms_.lease * 9 / 10;
}

transports::credit ledger::credit_for(std::size_t wanted) const {
  const auto& most = terms_.most_in_flight;
  const auto room = [](std::size_t limit, std::size_t used) {
    return std::min(limit - std::min(limit, used), (limit + 1) / 2);
  };
  auto bytes = room(most.bytes, held_.bytes);
  // However large the messages, each worker may have one.
  if (held_.messages < static_cast<std::size_t>(terms_.concurrency))
    bytes = std::max<std::size_t>(bytes, 1);
  return {bytes == 0 ? 0 : std::min(wanted, room(most.messages, held_.messages)), bytes};
}

void ledger::add(transports::exchange_reply& fetched, instant asked_at) {
  const auto now = steady_now();
  const auto until = lease_end(asked_at);
  std::list<job> arrived;
  for (auto& next : fetched.messages) {
    const auto place = arrived.emplace(arrived.end(), std::move(next), now, until);
    place->place = place;
    if (is_compressed(place->body()))
      place->decompressed_size = room_to_decompress(place->body(), terms_.largest_payload);
    held_.bytes += place->bytes_held();
  }
  held_.messages += fetched.messages.size();
  work_->add(arrived, fetched.round_trip);
  open_.splice(open_.end(), arrived);
}

void ledger::check_clocks(instant now) {
  work_->check_clocks(open_, now);
  const auto renew_before = now + terms_.lease * 6 / 10;
  each_unsettled([&](const job& next) {
    renewal_due_ = renewal_due_ || (!next.lost && next.lease_until.load() < renew_before);
  });
}

void ledger::report(transports::exchange_request& request, instant now) {
  judge_finished(now);
  settling_.splice(settling_.end(), to_settle_);
  request.settle.reserve(settling_.size() + 1);
  for (const auto& next : settling_)
    request.settle.push_back(next.settlement);
  start_trial(request);

  doubted_ = false;
  if (std::exchange(renewal_due_, false)) {
    each_unsettled([&](job& next) {
      next.renewing = !next.lost;
      if (next.renewing)
        request.renew.push_back(next.leased.receipt);
    });
    renewing_ = !request.renew.empty();
  }
}

void ledger::judge_finished(instant now) {
  for (auto* over : work_->take_finished()) {
    auto fate = judge(*over, terms_, now);
    if (!fate.why.empty() && over->failure && over->failure->is == setback::kind::postponed)
      log::outage(fmt::format("{}: messages wait, at no cost: {}", terms_.name(), fate.why));
    else if (!fate.why.empty())
      log_.warn(now, [&] { return describe(*over, fate, terms_); });
    over->settlement = fate.settlement;
    over->settlement.dead = fate.dead;
    const bool to_bury = fate.dead && !terms_.group().temporary;
    if (to_bury)
      over->failure = std::make_unique<setback>(setback{setback::kind::rejected, fate.why});
    const bool to_answer = over->reply && over->settlement.outcome == outcome::done;
    auto& next = to_bury ? to_bury_ : to_answer ? to_answer_ : to_settle_;
    next.splice(next.end(), open_, over->place);
  }
}

void ledger::start_trial(transports::exchange_request& request) {
  auto* suspect = work_->next_for_trial();
  if (suspect == nullptr || (on_trial_ != suspect && trial_under_way_.test_and_set()))
    return;
  on_trial_ = suspect;
  trial_asked_ = true;
  // Recorded as a death in advance. Any settlement puts the old count back.
  const auto& history = suspect->leased.history;
  request.settle.push_back(
      {suspect->leased.receipt, outcome::trial, history.attempt, history.deaths + 1});
}

void ledger::end_trial() {
  on_trial_ = nullptr;
  trial_under_way_.clear();
}

void ledger::confirm_report(std::vector<transports::receipt> lost, instant asked_at) {
  if (const bool renewed = std::exchange(renewing_, false); renewed || !lost.empty()) {
    std::ranges::sort(lost);
    each_unsettled([&](job& next) {
      next.lost = next.lost || std::ranges::binary_search(lost, next.leased.receipt);
      if (next.lost)
        next.lease_until = instant::min();
      else if (std::exchange(next.renewing, false) && renewed)
        next.lease_until = lease_end(asked_at);
    });
    renewal_due_ = doubted_;
  }
  if (std::exchange(trial_asked_, false))
    work_->trial_recorded(*on_trial_);

  listener_stats counted;
  std::list<job> still_referred_to;
  while (!settling_.empty()) {
    auto& over = settling_.front();
    const auto result = over.settlement.outcome;
    counted.handled += result == outcome::done && !over.settlement.dead ? 1 : 0;
    counted.dead += result == outcome::done && over.settlement.dead ? 1 : 0;
    counted.retried += result == outcome::retry ? 1 : 0;
    counted.expired += result == outcome::expired ? 1 : 0;
    --held_.messages;
    held_.bytes -= over.bytes_held();
    if (&over == on_trial_)
      end_trial();
    if (over.abandoned)
      still_referred_to.splice(still_referred_to.end(), settling_, over.place);
    else
      settling_.pop_front();
  }
  if (!still_referred_to.empty())
    work_->inherit(still_referred_to);
  work_->lifecycle().count(counted);
}

void ledger::forget_report() {
  to_settle_.splice(to_settle_.begin(), settling_);
  trial_asked_ = renewing_ = false;
}

std::optional<transports::publication> ledger::dead_letters(instant now) {
  if (to_bury_.empty() || !burying_.empty() || now < bury_at_)
    return std::nullopt;
  // Without its lease, this holder has no say in a message's fate.
  for (auto next = to_bury_.begin(); next != to_bury_.end();)
    if (auto& unwritten = *next++; now > unwritten.lease_until.load())
      release_dead_letter(unwritten);
  if (to_bury_.empty())
    return std::nullopt;
  burying_.splice(burying_.end(), to_bury_);
  transports::publication letters{dead_letters_of(terms_.group().destination)};
  message_builder builder{letters.destination};
  for (const auto& next : burying_)
    letters.messages.push_back(
        as_dead_letter(next.body(), next.failure->text, terms_.group().name, builder));
  return letters;
}

void ledger::dead_letters_written(const std::vector<transports::refusal>& refused) {
  std::vector<bool> stays(burying_.size());
  for (const auto& next : refused)
    stays.at(next.message) = true;
  auto next = burying_.begin();
  for (const bool unwritten : stays) {
    const auto letter = next++;
    if (unwritten)
      continue;
    const bool to_answer = is_request(letter->body(), terms_);
    if (to_answer)
      answer_with_failure(*letter, letter->failure->text);
    auto& onward = to_answer ? to_answer_ : to_settle_;
    onward.splice(onward.end(), burying_, letter);
  }
}

void ledger::answer_with_failure(job& request, std::string_view why) const {
  request.reply = std::make_unique<const message>(failure_of(request.body(), terms_, why));
}

std::vector<reply_batch> ledger::replies() {
  std::vector<reply_batch> batches;
  std::map<std::string_view, std::size_t> places;
  for (auto& next : to_answer_) {
    const auto& channel = next.reply->destination();
    const auto [place, is_new] = places.try_emplace(channel, batches.size());
    if (is_new)
      batches.push_back({++last_ticket_, {channel}});
    next.reply_ticket = batches[place->second].ticket;
    batches[place->second].replies.messages.push_back(*next.reply);
  }
  answering_.splice(answering_.end(), to_answer_);
  return batches;
}

void ledger::replies_ended(const replies_outcome& ended) {
  std::size_t index = 0;
  for (auto next = answering_.begin(); next != answering_.end();) {
    auto& request = *next++;
    if (request.reply_ticket != ended.ticket)
      continue;
    const auto refusal = std::ranges::find(ended.refused, index++, &transports::refusal::message);
    const bool was_refused = refusal != ended.refused.end();
    const bool says_why = was_refused && !request.reply->header(error_header);
    // The work is done, so it is not done again for the sake of a reply. Its caller times out.
    if (says_why)
      answer_with_failure(request, "its reply was refused: " + refusal->why);
    else if (ended.failure)
      log::outage(
          fmt::format("{}: replies are not sent: {}", terms_.name(), text_of(ended.failure)));
    else if (was_refused)
      log_.warn(steady_now(), [&] {
        return fmt::format("{}: the reply to {} was not sent: {}", terms_.name(),
                           request.body().id(), refusal->why);
      });
    auto& onward = says_why ? to_answer_ : to_settle_;
    onward.splice(onward.end(), answering_, request.place);
  }
}

void ledger::dead_letters_failed(instant retry_at) {
  to_bury_.splice(to_bury_.begin(), burying_);
  bury_at_ = retry_at;
}

void ledger::release_dead_letters() {
  while (!to_bury_.empty())
    release_dead_letter(to_bury_.front());
}

void ledger::release_dead_letter(job& unwritten) {
  unwritten.settlement.outcome = outcome::release;
  to_settle_.splice(to_settle_.end(), to_bury_, unwritten.place);
}

} // namespace mailroom::detail
