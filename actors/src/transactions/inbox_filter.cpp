#include "transactions/inbox_filter.hpp"

#include "transactions/inbox_key.hpp"

#include <mailroom/backend.hpp>

#include <algorithm>
#include <map>
#include <mutex>
#include <random>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;
using namespace transports;

struct claim {
  message body;
  std::int64_t holder;
  instant leased_at; // When the broker last confirmed the message's lease.
};

struct listener_claims {
  explicit listener_claims(const subscription& of) : keys{of} {}

  inbox_key keys;
  std::map<receipt, claim> held;
};

/// It outlives each connection, since receipts do.
struct claims {
  explicit claims(const settings& from)
      : lease{from.time("mailroom.messaging.lease")},
        stagnation{from.time("mailroom.messaging.inbox.stagnation")} {}

  listener_claims& of(const std::shared_ptr<const subscription>& listener) {
    return by_listener.try_emplace(listener, *listener).first->second;
  }

  const duration lease;
  const duration stagnation;
  std::mutex mutex; // A connection that its supervisor gave up on may still be running.
  std::map<std::shared_ptr<const subscription>, listener_claims> by_listener;
  instant renew_at{};
};

class filtering_link final : public consumer {
public:
  filtering_link(std::shared_ptr<claims> state, std::unique_ptr<database_link> inbox,
                 std::unique_ptr<connection> broker)
      : claims_{std::move(state)}, inbox_{std::move(inbox)}, broker_{std::move(broker)} {
    std::random_device entropy;
    last_holder_ = std::uniform_int_distribution<std::int64_t>{1, 1LL << 62}(entropy);
    resume_claims();
  }

  void set_deadline(instant deadline) override {
    inbox_->set_deadline(deadline);
    broker_->set_deadline(deadline);
  }

  void declare(std::span<const group_spec> groups) override { broker_->declare(groups); }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    const std::lock_guard lock{claims_->mutex};
    // Marks come first: a crash between the two leaves a duplicate, and the inbox knows it.
    record_settlements(batch);
    auto replies = broker_->exchange(batch);
    keep_back_duplicates(batch, replies);
    return replies;
  }

  upkeep maintain() override {
    const std::lock_guard lock{claims_->mutex};
    if (steady_now() >= claims_->renew_at)
      renew_claims();
    return broker_->maintain();
  }

private:
  void record_settlements(std::span<const exchange_request* const> batch) {
    const auto now = steady_now();
    std::vector<inbox_change> changes;
    std::vector<std::pair<listener_claims*, std::map<receipt, claim>::iterator>> ended;
    for (const auto* request : batch) {
      auto* owner = &claims_->of(request->subscription);
      auto& [keys, held] = *owner;
      auto found = held.end();
      for (const auto& next : request->settle) {
        // They mostly come in order.
        if (found == held.end() || ++found == held.end() || found->first != next.receipt)
          found = held.find(next.receipt);
        if (found == held.end() || next.outcome == outcome::trial)
          continue;
        const bool handled = next.outcome == outcome::done && !next.dead;
        changes.push_back(keys.change_for(found->second.body,
                                          handled ? inbox_action::mark : inbox_action::release,
                                          found->second.holder));
        ended.emplace_back(owner, found);
      }
      for (const auto& next : request->renew)
        if (const auto renewed = held.find(next); renewed != held.end())
          renewed->second.leased_at = now;
    }
    if (!changes.empty())
      inbox_->update_inbox(changes);
    for (const auto& [owner, place] : ended)
      owner->held.erase(place);
  }

  void keep_back_duplicates(std::span<const exchange_request* const> batch,
                            std::vector<exchange_reply>& replies) {
    const auto holder = ++last_holder_;
    std::vector<inbox_change> changes;
    for (std::size_t index = 0; index < batch.size(); ++index) {
      const auto& keys = claims_->of(batch[index]->subscription).keys;
      for (const auto& next : replies[index].messages)
        changes.push_back(keys.change_for(next.body, inbox_action::claim, holder));
    }
    if (changes.empty())
      return;

    std::exception_ptr failure;
    try {
      inbox_->update_inbox(changes);
    } catch (const error&) {
      failure = std::current_exception();
    }

    const auto now = steady_now();
    const auto wait = std::min<duration>(claims_->stagnation / 4, 250ms);
    auto change = changes.begin();
    for (std::size_t index = 0; index < batch.size(); ++index) {
      auto& reply = replies[index];
      auto& held = claims_->of(batch[index]->subscription).held;
      exchange_request kept_back{batch[index]->subscription};
      std::erase_if(reply.messages, [&](const leased_message& next) {
        const auto found = change++->found;
        if (!failure && found == inbox_state::free) {
          held.emplace_hint(held.end(), next.receipt, claim{next.body, holder, now});
          return false;
        }
        const auto result = failure                        ? outcome::release
                            : found == inbox_state::marked ? outcome::done
                                                           : outcome::retry;
        reply.duplicates += result == outcome::done ? 1 : 0;
        kept_back.settle.push_back({next.receipt, result, next.history.attempt, next.history.deaths,
                                    result == outcome::retry ? wait : 0ms});
        return true;
      });
      if (!kept_back.settle.empty())
        settle(kept_back, reply);
    }
    if (failure)
      std::rethrow_exception(failure);
  }

  void settle(const exchange_request& kept_back, exchange_reply& reply) {
    const auto* const one = &kept_back;
    if (const auto due = broker_->exchange({&one, 1}).front().next_due)
      keep_sooner(reply.next_due, *due);
    reply.more = true;
  }

  /// Work that finished during an outage is reported late, and its message may be fetched again
  /// first. So its claim is taken back before anything is fetched, and kept for its mark.
  void resume_claims() {
    const std::lock_guard lock{claims_->mutex};
    for (auto& [listener, owner] : claims_->by_listener)
      for (auto& [receipt, next] : owner.held)
        next.leased_at = steady_now();
    renew_claims();
  }

  /// Also lets go of those whose listener has ended without a word.
  void renew_claims() {
    const auto now = steady_now();
    std::vector<inbox_change> changes;
    for (auto& [listener, owner] : claims_->by_listener) {
      std::erase_if(owner.held,
                    [&](const auto& old) { return now - old.second.leased_at > claims_->lease; });
      for (const auto& [receipt, next] : owner.held)
        changes.push_back(owner.keys.change_for(next.body, inbox_action::renew, next.holder));
    }
    std::erase_if(claims_->by_listener,
                  [](const auto& entry) { return entry.second.held.empty(); });
    if (!changes.empty())
      inbox_->update_inbox(changes);
    claims_->renew_at = now + claims_->stagnation / 4;
  }

  std::shared_ptr<claims> claims_;
  std::unique_ptr<database_link> inbox_;
  std::unique_ptr<connection> broker_;
  std::int64_t last_holder_ = 0;
};

} // namespace

consumer_opener inbox_filter(std::shared_ptr<transport> broker, std::shared_ptr<transport> database,
                             const settings& from) {
  return [state = std::make_shared<claims>(from), broker = std::move(broker),
          database = std::move(database)](instant deadline, waker wake) {
    // The inbox first, so that nothing is fetched while it is down.
    auto inbox = database->database()->open_link(deadline);
    inbox->update_inbox({});
    return std::make_unique<filtering_link>(state, std::move(inbox),
                                            broker->connect(deadline, std::move(wake)));
  };
}

} // namespace mailroom::detail
