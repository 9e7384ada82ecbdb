#include "messaging/listener_actor.hpp"

#include "alarm.hpp"
#include "connections/link.hpp"
#include "connections/receiver.hpp"
#include "spawn.hpp"

#include <fmt/format.h>

namespace mailroom::detail {

struct dead_letters_ended {
  std::optional<std::string> failure; // Of them all.
  std::vector<transports::refusal> refused;
};

} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::dead_letters_ended)
MAILROOM_ACTOR_MESSAGE(mailroom::detail::replies_outcome)

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

class listener_state {
public:
  listener_state(caf::event_based_actor* self, child_ref place, listener_setup setup)
      : self_{self}, place_{std::move(place)}, setup_{std::move(setup)}, ledger_{*setup_.ledger},
        work_{ledger_.work()}, terms_{work_.terms()} {}

  caf::behavior behavior() {
    on_down(self_, [this](const caf::down_msg&) {
      receiver_ = nullptr;
      start_over();
    });
    ledger_.dead_letters_failed(steady_now());
    ledger_.forget_replies();
    start_over();
    return {
        [this](nudge) { advance(); },
        [this](exchange_answered& answered) { accept(answered); },
        [this](const dead_letters_ended& ended) { accept(ended); },
        [this](const replies_outcome& ended) {
          ledger_.replies_ended(ended);
          advance();
        },
        [this](ring rung) {
          if (!alarm_.accept(rung))
            return;
          ledger_.check_clocks(steady_now());
          advance();
        },
    };
  }

private:
  enum class fetch { none, asked, found_nothing, cancelled };

  /// Whatever was asked of the broker, by an earlier life of either actor, gets no answer.
  void start_over() {
    ledger_.forget_report();
    reporting_ = false;
    told_ = transports::notice::none;
    fetch_ = fetch::none;
    post_to_self(self_, nudge{});
  }

  void accept(exchange_answered& answered) {
    broker_needs_repair_ = answered.needs_repair;
    if (answered.renew_now)
      ledger_.renew_soon();
    if (answered.reply.duplicates > 0)
      work_.lifecycle().count({.duplicates = answered.reply.duplicates});
    // First, so that workers are busy while the confirmed jobs are freed.
    if (answered.fetch_done) {
      fetch_ = fetch::none;
      ledger_.add(answered.reply, answered.asked_at);
    } else if (answered.found_nothing && fetch_ == fetch::asked) {
      fetch_ = fetch::found_nothing;
    }
    if (answered.report_done) {
      reporting_ = false;
      ledger_.confirm_report(std::move(answered.reply.lost), answered.asked_at);
    }
    advance();
  }

  void accept(const dead_letters_ended& ended) {
    if (!ended.failure)
      ledger_.dead_letters_written(ended.refused);
    if (ended.failure || !ended.refused.empty()) {
      const auto cause = fmt::format("cannot write dead letters: {}",
                                     ended.failure ? *ended.failure : ended.refused.front().why);
      if (!std::exchange(cannot_bury_, true))
        log::error(fmt::format("{}: {}", terms_.name(), cause));
      place_.report(condition::down, cause);
      ledger_.dead_letters_failed(steady_now() + 1s);
    } else {
      can_bury_again();
    }
    advance();
  }

  void can_bury_again() {
    cannot_bury_ = false;
    place_.report(condition::up);
  }

  void advance() {
    if (drained_)
      return;
    const auto now = steady_now();
    const auto demand = work_.current_demand();
    if (demand.stop_by)
      wind_down(*demand.stop_by, now);
    if (find_receiver())
      ask(demand, now);
    write_dead_letters(now);
    send_replies();

    work_.lifecycle().set_idle(fetch_ == fetch::found_nothing && ledger_.held() == 0);
    if (demand.stop_by && is_drained(now)) {
      drained_ = true;
      // The receiver would keep a note of every listener that ever watched it.
      if (receiver_)
        self_->demonitor(receiver_);
      return setup_.on_drained();
    }
    if (ledger_.held() > 0 || demand.stop_by || !receiver_)
      alarm_.ring_by(self_, now + std::min({50ms, terms_.lease / 10,
                                            std::max(terms_.timeout.value_or(1h) / 4, 1ms)}));
  }

  bool find_receiver() {
    if (receiver_)
      return true;
    receiver_ = setup_.receiver.current();
    if (receiver_)
      watch(self_, receiver_);
    return static_cast<bool>(receiver_);
  }

  void ask(const dispatcher::demand& demand, instant now) {
    exchange_asked asked{caf::actor_cast<caf::actor>(self_), {terms_.subscription}};
    const bool holds_off = demand.halted || demand.giving_back;
    // Messages still on their way must go back too, or they would overtake the released ones.
    const bool can_release = holds_off && fetch_ == fetch::none && !reporting_;
    if (can_release || demand.stop_by)
      work_.release_unstarted();
    if (holds_off && (fetch_ == fetch::asked || fetch_ == fetch::found_nothing)) {
      asked.cancel_fetch = true;
      fetch_ = fetch::cancelled;
    }

    bool has_report = false;
    if (!reporting_) {
      ledger_.report(asked.request, now);
      if (can_release && terms_.gives_notice)
        give_notice(asked.request, demand, now);
      reporting_ = has_report = holds_report(asked.request);
    }
    if (fetch_ == fetch::none) {
      // Read again now that the workers' news is taken, or a worker freed just then is missed.
      if (const auto fresh = work_.current_demand(); !fresh.halted && !fresh.giving_back)
        asked.request.fetch = ledger_.credit_for(fresh.messages);
      fetch_ = asked.request.fetch.messages > 0 ? fetch::asked : fetch::none;
      if (fetch_ == fetch::asked)
        told_ = transports::notice::none;
    }
    if (has_report || asked.cancel_fetch || asked.request.fetch.messages > 0)
      post(receiver_, std::move(asked));
  }

  void give_notice(transports::exchange_request& request, const dispatcher::demand& demand,
                   instant now) {
    using enum transports::notice;
    const auto due = demand.stop_by && ledger_.held() == 0 ? leave : pause;
    if (std::exchange(told_, due) == due)
      return;
    request.notice = due;
    // Nothing is at stake, so a broker that is down is not waited for long.
    if (due == leave)
      give_up_at_ = std::min(give_up_at_.value_or(instant::max()),
                             now + std::min<duration>(terms_.broker_timeout, 2s));
  }

  void write_dead_letters(instant now) {
    auto letters = ledger_.dead_letters(now);
    if (cannot_bury_ && !ledger_.has_dead_letters())
      can_bury_again();
    if (!letters)
      return;
    setup_.sends->push(
        {.publication = std::move(*letters),
         .done = [listener = caf::actor_cast<caf::actor>(self_)](
                     const std::exception_ptr& failure, std::vector<transports::refusal> refused) {
           post(listener,
                dead_letters_ended{failure ? std::optional{text_of(failure)} : std::nullopt,
                                   std::move(refused)});
         }});
  }

  void send_replies() {
    for (auto& [ticket, replies] : ledger_.replies())
      setup_.sends->push({.publication = std::move(replies),
                          .done = [listener = caf::actor_cast<caf::actor>(self_),
                                   ticket = ticket](const std::exception_ptr& failure,
                                                    std::vector<transports::refusal> refused) {
                            post(listener, replies_outcome{ticket, failure, std::move(refused)});
                          }});
  }

  void wind_down(instant stop_by, instant now) {
    if (cannot_bury_)
      ledger_.release_dead_letters();
    if (now >= stop_by && !std::exchange(abandoned_, true)) {
      ledger_.check_clocks(now);
      if (work_.has_busy_worker())
        log::warn(fmt::format("{}: a handler is still running at the end of the shutdown, so its "
                              "message goes back to the group",
                              terms_.name()));
      ledger_.abandon();
    }
    if (!give_up_at_ && (abandoned_ || !work_.has_running_job()))
      give_up_at_ = now + terms_.broker_timeout;
  }

  bool is_drained(instant now) const {
    const bool has_left =
        !terms_.gives_notice || (told_ == transports::notice::leave && !reporting_);
    if (ledger_.held() == 0 && fetch_ == fetch::none && has_left)
      return true;
    // Its cause has been logged, and waiting would not cure it.
    if (give_up_at_ && broker_needs_repair_)
      return true;
    if (!give_up_at_ || now < *give_up_at_)
      return false;
    if (ledger_.held() > 0)
      log::warn(fmt::format("{}: the broker did not answer, so {} messages come back when their "
                            "leases lapse",
                            terms_.name(), ledger_.held()));
    return true;
  }

  caf::event_based_actor* self_;
  child_ref place_;
  listener_setup setup_;
  ledger& ledger_;
  dispatcher& work_;
  const listener_terms& terms_;
  caf::actor receiver_;
  alarm alarm_;
  fetch fetch_ = fetch::none;
  transports::notice told_ = transports::notice::none;
  bool reporting_ = false;
  bool cannot_bury_ = false;
  bool broker_needs_repair_ = false;
  bool abandoned_ = false;
  bool drained_ = false;
  std::optional<instant> give_up_at_;
};

} // namespace

child_spec listener_actor(std::string id, const listener_setup& setup) {
  return actor_child<listener_state>(std::move(id), 1s, setup);
}

} // namespace mailroom::detail
