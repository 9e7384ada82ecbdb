#include "connections/receiver.hpp"

#include "alarm.hpp"
#include "connections/link.hpp"
#include "connections/refused_groups.hpp"
#include "spawn.hpp"

#include <mailroom/log.hpp>

#include <map>

namespace mailroom::detail {

struct destination_stirred {
  std::string name;
};

} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::destination_stirred)

namespace mailroom::detail {
namespace {

// Each group costs round trips, and a call that cannot end within the timeout never would.
constexpr std::size_t groups_a_call = 32;

class receiver_state {
public:
  receiver_state(caf::event_based_actor* self, const child_ref& place, receiver_setup setup)
      : self_{self}, place_{place}, setup_{std::move(setup)},
        link_{place, [open = setup_.open, place](instant deadline) {
                return open(deadline, [place](const std::string& destination) {
                  post(place.current(), destination_stirred{destination});
                });
              }} {}

  caf::behavior behavior() {
    on_down(self_, [this](const caf::down_msg& ended) { clients_.erase(ended.source.id()); });
    return {
        [this](exchange_asked& asked) { accept(asked); },
        [this](const destination_stirred& stirred) { stir(stirred.name); },
        [this](sweep_asked) {
          sweep_due_ = true;
          schedule();
        },
        [this](nudge) { serve(); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            serve();
        },
    };
  }

private:
  struct client {
    caf::actor listener;
    transports::exchange_request request;
    transports::credit parked{}; // A fetch that waits for the waker, so reports go without it.
    bool fetch_due = false;
    bool told_idle = false;
    bool drained = false; // Since its last fetch, so another would find nothing.

    bool has_report() const { return holds_report(request); }
    bool fetching() const { return request.fetch.messages > 0; }

    void stir() {
      fetch_due = true;
      drained = false;
      if (parked.messages > 0)
        request.fetch = std::exchange(parked, {});
    }
  };

  void accept(exchange_asked& asked) {
    auto& from = clients_[asked.listener.id()];
    if (!from.listener) {
      watch(self_, asked.listener);
      from = {asked.listener, {asked.request.subscription}};
    }
    if (!from.has_report()) {
      from.request.settle = std::move(asked.request.settle);
      from.request.renew = std::move(asked.request.renew);
      from.request.notice = asked.request.notice;
    }
    if (asked.request.fetch.messages > 0) {
      (from.drained ? from.parked : from.request.fetch) = asked.request.fetch;
      from.fetch_due = !from.drained;
      from.told_idle = from.drained;
      if (from.drained)
        post(from.listener, exchange_answered{.found_nothing = true});
    } else if (asked.cancel_fetch && (from.fetching() || from.parked.messages > 0)) {
      from.request.fetch = from.parked = {};
      post(from.listener, exchange_answered{.fetch_done = true});
    }
    schedule();
  }

  void stir(const std::string& destination) {
    for (auto& [id, next] : clients_) {
      if (destination.empty()) {
        post(next.listener, exchange_answered{.renew_now = true});
      } else if (next.request.subscription->group.destination == destination) {
        next.stir();
        if (next.fetching())
          schedule();
      }
    }
  }

  /// The round runs after what is already in the mailbox, so all of that shares it.
  void schedule() {
    if (!std::exchange(scheduled_, true))
      post_to_self(self_, nudge{});
  }

  void serve() {
    scheduled_ = false;
    if (link_.down() && steady_now() < link_.retry_at())
      return alarm_.ring_by(self_, link_.retry_at());

    if (!link_.connected()) {
      declared_additions_ = 0;
      for (auto& [id, next] : clients_)
        next.stir();
    }
    const bool was_down = link_.down();
    has_set_aside_ = false;
    const auto failure =
        link_.use(steady_now() + setup_.timeout, [this](transports::consumer& broker) {
          declare(broker);
          exchange(broker);
          sweep(broker);
        });
    if (failure)
      alarm_.ring_by(self_, link_.retry_at());
    if (failure && !is_passing(failure) && !has_set_aside_)
      for (const auto& [id, next] : clients_)
        post(next.listener, exchange_answered{.needs_repair = true});
    if (failure && !was_down) {
      down_since_ = steady_now();
      log::error(text_of(failure));
    } else if (!failure && was_down && steady_now() - down_since_ > std::chrono::seconds{1}) {
      log::info("the broker is back");
    }
    if (!failure && !refused_.empty())
      tend_refused();
  }

  void tend_refused() {
    place_.report(condition::needs_repair, refused_.cause());
    // Asked first, since the answer may be the present moment.
    if (const auto due = refused_.retry_at(); steady_now() >= due) {
      for (const auto& destination : refused_.try_again())
        stir(destination);
      // For the reports that have waited.
      schedule();
      for (const auto& [id, next] : clients_)
        if (refused_.has(next.request.subscription))
          post(next.listener, exchange_answered{.needs_repair = true});
    }
    if (refused_.empty())
      place_.report(condition::up);
    else
      alarm_.ring_by(self_, refused_.retry_at());
  }

  /// Calls `call(first, count)` for each part, with a timeout of its own.
  template <class Call>
  void in_parts(transports::consumer& broker, std::size_t groups, Call call) const {
    for (std::size_t first = 0; first < groups; first += groups_a_call) {
      call(first, std::min(groups_a_call, groups - first));
      broker.set_deadline(steady_now() + setup_.timeout);
    }
  }

  void declare(transports::consumer& broker) {
    const std::shared_lock declaring{setup_.roster->declaring};
    const auto additions = setup_.roster->additions();
    const bool renewal_due = steady_now() >= redeclare_at_;
    if (declared_additions_ == additions && !renewal_due)
      return;
    auto due = setup_.roster->entries(declared_additions_, renewal_due);
    std::erase_if(due, [this](const auto& next) { return refused_.has(next.wanted); });
    in_parts(broker, due.size(), [&](std::size_t first, std::size_t count) {
      declare(broker, std::span{due}.subspan(first, count));
    });
    declared_additions_ = additions;
    if (renewal_due)
      redeclare_at_ = steady_now() + setup_.lease / 4;
  }

  void declare(transports::consumer& broker, std::span<const group_roster::entry> part) {
    std::vector<transports::group_spec> groups;
    groups.reserve(part.size());
    for (const auto& next : part)
      groups.push_back(next.wanted->group);
    try {
      broker.declare(groups);
    } catch (const std::exception& failure) {
      has_set_aside_ = !is_passing(std::current_exception());
      if (has_set_aside_)
        refused_.set_aside(part, failure.what());
      throw;
    }
  }

  void exchange(transports::consumer& broker) {
    std::vector<client*> served;
    std::vector<const transports::exchange_request*> requests;
    for (auto& [id, next] : clients_) {
      const bool has_business = next.has_report() || (next.fetching() && next.fetch_due);
      if (has_business && !refused_.has(next.request.subscription)) {
        served.push_back(&next);
        requests.push_back(&next.request);
      }
    }
    in_parts(broker, served.size(), [&](std::size_t first, std::size_t count) {
      const auto asked_at = steady_now();
      auto replies = broker.exchange(std::span{requests}.subspan(first, count));
      for (std::size_t index = 0; index < count; ++index)
        answer(*served[first + index], std::move(replies[index]), asked_at);
    });
  }

  void answer(client& to, transports::exchange_reply reply, instant asked_at) {
    tell_delayer(reply.next_due);
    to.drained = to.drained || reply.drained;
    exchange_answered answered{.asked_at = asked_at,
                               .report_done = to.has_report(),
                               .fetch_done = !reply.messages.empty()};
    to.request.settle.clear();
    to.request.renew.clear();
    to.request.notice = transports::notice::none;
    if (answered.fetch_done)
      to.request.fetch = {};
    to.fetch_due = to.fetching() && reply.more;
    if (to.fetch_due)
      schedule();
    else if (to.fetching())
      answered.found_nothing = !std::exchange(to.told_idle, true);

    answered.reply = std::move(reply);
    if (answered.report_done || answered.fetch_done || answered.found_nothing ||
        answered.reply.duplicates > 0)
      post(to.listener, std::move(answered));
  }

  void sweep(transports::consumer& broker) {
    if (!sweep_due_)
      return;
    const auto upkeep = broker.maintain();
    sweep_due_ = false;
    tell_delayer(upkeep.next_due);
    for (const auto& destination : upkeep.with_work)
      stir(destination);
  }

  void tell_delayer(std::optional<duration> wait) const {
    if (wait)
      post(setup_.retry_delayer(), due_in{*wait});
  }

  caf::event_based_actor* self_;
  child_ref place_;
  receiver_setup setup_;
  link<transports::consumer> link_;
  refused_groups refused_{setup_.open, *setup_.roster, setup_.timeout};
  alarm alarm_;
  std::map<caf::actor_id, client> clients_;
  bool scheduled_ = false;
  bool sweep_due_ = false;
  bool has_set_aside_ = false; // In this round, whose failure is then no news for the others.
  int declared_additions_ = 0;
  instant redeclare_at_{};
  instant down_since_{};
};

} // namespace

child_spec receiver(std::string id, const receiver_setup& setup) {
  return actor_child<receiver_state, caf::detached>(std::move(id), setup.timeout, setup);
}

} // namespace mailroom::detail
