#include "transactions/sweeper.hpp"

#include "alarm.hpp"
#include "connections/link.hpp"
#include "spawn.hpp"
#include "transactions/outbox_batch.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <random>

namespace mailroom::detail {

using namespace std::chrono_literals;

constexpr auto just_connect = [](auto&) {};

/// A pass sends one batch of each destination, so that a long backlog holds up no other.
class sweeper::actor_state {
public:
  actor_state(caf::event_based_actor* self, const child_ref& place, sweeper* owner)
      : self_{self}, owner_{*owner}, setup_{owner->setup_}, place_{place},
        database_{place, [store = setup_.database](
                             instant by) { return store->database()->open_link(by); }},
        broker_{place, [to = setup_.broker](instant by) { return to->connect(by, {}); }} {
    std::random_device entropy;
    holder_ = std::uniform_int_distribution<std::int64_t>{1}(entropy);
  }

  caf::behavior behavior() {
    post_to_self(self_, nudge{});
    return {
        [this](nudge) { pass(); },
        [this](ring rung) {
          if (alarm_.accept(rung))
            pass();
        },
    };
  }

private:
  struct trouble {
    int failures = 0;
    instant retry_at{};
    std::string cause;
  };

  void pass() {
    const auto asked = owner_.begin_pass();
    std::vector<std::string> destinations;
    bool sent_any = false;
    if (use(database_, [&](auto& store) { destinations = store.outbox_destinations(); })) {
      std::erase_if(troubles_, [&](const auto& old) {
        return std::ranges::find(destinations, old.first) == destinations.end();
      });
      for (const auto& destination : destinations)
        sent_any = sweep(destination) || sent_any;
      drop_expired();
    }
    if (sent_any)
      return owner_.ask();
    report();
    owner_.end_pass(asked);
    alarm_.ring_by(self_, steady_now() + poll_);
  }

  /// True if any of its rows have gone.
  bool sweep(const std::string& destination) {
    if (const auto known = troubles_.find(destination);
        known != troubles_.end() && steady_now() < known->second.retry_at) {
      alarm_.ring_by(self_, known->second.retry_at);
      return false;
    }
    try {
      if (destination.find('$') != std::string::npos)
        throw usage_error{"a destination in the outbox may not hold a placeholder"};
      rules_.destination(destination);
    } catch (const usage_error& cause) {
      set_back(destination, cause.what());
      return false;
    }

    // Connecting comes first, so that an outage costs the database nothing.
    if (!use(broker_, just_connect) || !use(database_, just_connect))
      return false;
    const auto began = steady_now();
    std::vector<transports::outbox_row> rows;
    if (const auto cause = refusal_of(database_, began + timeout_, [&](auto& store) {
          rows = store.claim_outbox(destination, holder_, lease_);
        }))
      set_back(destination, *cause);
    if (rows.empty())
      return false;

    outbox_batch::result result;
    // Within the lease, or a peer could send later rows first.
    const auto deadline = std::min(steady_now() + timeout_, began + lease_ * 4 / 5);
    if (const auto cause = refusal_of(broker_, deadline, [&](auto& broker) {
          result = outbox_batch{destination, rows, rules_}.publish(broker);
        }))
      // One that used up the time leaves the others a long turn.
      set_back(destination, *cause, steady_now() >= deadline ? lease_ : 0ms);
    else if (result.refusal.empty() || !result.sent.empty())
      troubles_.erase(destination);
    else
      set_back(destination, result.refusal);
    // A row that stays is tried again, so it has not failed.
    setup_.sent->count(destination, result.sent.size(), 0);
    return use(database_,
               [&](auto& store) { store.finish_outbox(destination, holder_, result.sent); }) &&
           !result.sent.empty();
  }

  /// Why one destination's work failed, unless the link cannot be opened again: that is an outage.
  template <class Handle, class Work>
  std::optional<std::string> refusal_of(link<Handle>& to, instant deadline, Work work) {
    const auto failure = to.use(deadline, work);
    if (!failure)
      return std::nullopt;
    const auto outage = to.use(steady_now() + timeout_, just_connect);
    if (!outage)
      return text_of(failure);
    note_outage(outage);
    alarm_.ring_by(self_, to.retry_at());
    return std::nullopt;
  }

  /// Marks and steps share the outbox's database, and need no actor of their own.
  void drop_expired() {
    if (steady_now() < drop_at_)
      return;
    bool more = false;
    use(database_, [&](auto& store) { more = store.drop_expired(); });
    drop_at_ = steady_now() + (more ? 0ms : std::min<duration>(mark_time_, 1min));
    if (more)
      alarm_.ring_by(self_, drop_at_);
  }

  template <class Handle, class Work>
  bool use(link<Handle>& to, Work work) {
    const bool resting = to.down() && steady_now() < to.retry_at();
    if (const auto failure = resting ? nullptr : to.use(steady_now() + timeout_, work))
      note_outage(failure);
    if (to.down())
      alarm_.ring_by(self_, to.retry_at());
    return !to.down();
  }

  void note_outage(const std::exception_ptr& failure) {
    // Where the database is the broker, its listeners say the same.
    if (!std::exchange(in_outage_, true) && setup_.database != setup_.broker)
      log::warn(fmt::format("{} must wait: {}", setup_.id, text_of(failure)));
  }

  void set_back(const std::string& destination, const std::string& cause, duration at_least = 0ms) {
    auto& known = troubles_[destination];
    const backoff waits{.first = std::min<duration>(100ms, lease_), .most = lease_};
    known.retry_at = steady_now() + std::max(waits.after(++known.failures), at_least);
    alarm_.ring_by(self_, known.retry_at);
    if (std::exchange(known.cause, cause) != cause)
      log::error(fmt::format("{} keeps the messages for '{}': {}", setup_.id, destination, cause));
  }

  void report() {
    in_outage_ = database_.down() || broker_.down();
    if (broker_.down())
      use(broker_, just_connect);
    if (!in_outage_)
      place_.report(troubles_.empty() ? condition::up : condition::down,
                    troubles_.empty() ? "" : troubles_.begin()->second.cause);
  }

  caf::event_based_actor* self_;
  sweeper& owner_;
  const setup setup_;
  child_ref place_;
  const checks rules_{setup_.settings};
  const duration timeout_ = setup_.settings.time("mailroom.messaging.timeout");
  const duration lease_ = setup_.settings.time("mailroom.messaging.outbox.sweep");
  const duration mark_time_ = setup_.settings.time("mailroom.messaging.inbox.ttl");
  // Short of the setting, so that a row has left by then, and has not merely been seen.
  const duration poll_ =
      std::max(std::min(setup_.settings.time("mailroom.messaging.db.poll") * 3 / 4, lease_), 1ms);
  link<transports::database_link> database_;
  link<transports::connection> broker_;
  std::int64_t holder_ = 0;
  std::map<std::string, trouble> troubles_;
  bool in_outage_ = false;
  instant drop_at_{};
  alarm alarm_;
};

void sweeper::start() {
  std::call_once(started_, [this] {
    wake_ = nudger(tree_.find("sweepers/" + setup_.id));
    tree_.add("sweepers", actor_child<actor_state, caf::detached>(
                              setup_.id, setup_.settings.time("mailroom.messaging.timeout"), this));
  });
}

void sweeper::note_new_rows() {
  expect_rows();
  ask();
}

void sweeper::expect_rows() {
  start();
  const std::lock_guard lock{mutex_};
  expects_rows_ = true;
}

void sweeper::ask() {
  std::unique_lock lock{mutex_};
  ++asked_;
  if (std::exchange(woken_, true))
    return;
  lock.unlock();
  wake_();
}

std::uint64_t sweeper::begin_pass() {
  const std::lock_guard lock{mutex_};
  woken_ = false;
  return asked_;
}

void sweeper::end_pass(std::uint64_t asked) {
  const std::lock_guard lock{mutex_};
  answered_ = asked;
  answered_changed_.notify_all();
}

void sweeper::flush() {
  std::unique_lock lock{mutex_};
  if (!expects_rows_)
    return;
  const auto wanted = asked_ + 1;
  lock.unlock();
  ask();
  lock.lock();
  // A broker that is silent is waited for once, however often the app is told to stop.
  if (!answered_changed_.wait_for(lock, setup_.settings.time("mailroom.messaging.timeout"),
                                  [&] { return answered_ >= wanted; }))
    expects_rows_ = false;
}

outbox_status sweeper::status() {
  const auto seen =
      setup_.database->database()
          ->open_link(steady_now() + setup_.settings.time("mailroom.messaging.timeout"))
          ->inspect_outbox();
  const std::lock_guard lock{mutex_};
  last_seen_ = seen;
  return seen;
}

std::optional<outbox_status> sweeper::last_seen() {
  const std::lock_guard lock{mutex_};
  return last_seen_;
}

} // namespace mailroom::detail
