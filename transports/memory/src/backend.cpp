#include "group.hpp"
#include "kv.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <mutex>

namespace mailroom::memory {
namespace {

using namespace transports;

class memory_connection;

struct destination {
  explicit destination(std::string_view name) : log{holds_dead_letters(name)} {}

  message_log log;
  std::map<std::string, group, std::less<>> groups;
  std::map<const memory_connection*, const waker*> watchers; // Each is woken once.
};

struct broker {
  destination& at(const std::string& name) {
    return destinations.try_emplace(name, name).first->second;
  }

  destination* find(std::string_view name) {
    const auto found = destinations.find(name);
    return found == destinations.end() ? nullptr : &found->second;
  }

  group& at(const group_spec& spec, timestamp abandoned_at) {
    auto& owner = at(spec.destination);
    return owner.groups.try_emplace(spec.name, owner.log, spec, abandoned_at).first->second;
  }

  void drop_unused_reply_channels() {
    for (auto next = destinations.lower_bound(reply_channel_prefix);
         next != destinations.end() && is_reply_channel(next->first);)
      next = next->second.groups.empty() ? destinations.erase(next) : std::next(next);
  }

  void wake(const std::string& name) {
    for (const auto& [watcher, waker] : std::exchange(at(name).watchers, {}))
      (*waker)(name);
  }

  std::mutex mutex;
  std::map<std::string, destination, std::less<>> destinations;
  std::int64_t last_lease = 0;
  detail::clock_watch clock;
  memory_kv kv;
};

class memory_connection final : public connection {
public:
  memory_connection(std::shared_ptr<broker> shared, const terms& terms, waker wake)
      : broker_{std::move(shared)}, terms_{terms}, wake_{std::move(wake)} {}

  ~memory_connection() override {
    const std::lock_guard lock{broker_->mutex};
    for (auto& [name, watched] : broker_->destinations)
      watched.watchers.erase(this);
  }

  void set_deadline(instant) override {}

  void declare(std::span<const group_spec> groups) override {
    const std::lock_guard lock{broker_->mutex};
    const auto until = wall_now() + terms_.lease;
    for (const auto& spec : groups)
      broker_->at(spec, until).keep_until(until);
  }

  bool forget(std::string_view name, std::string_view group) override {
    const std::lock_guard lock{broker_->mutex};
    auto* found = broker_->find(name);
    const bool existed = found != nullptr && found->groups.erase(std::string{group}) > 0;
    broker_->drop_unused_reply_channels();
    return existed;
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    const std::lock_guard lock{broker_->mutex};
    const auto now = wall_now();
    std::vector<refusal> refused;
    for (std::size_t outer = 0; outer < batch.size(); ++outer) {
      const auto& destination = batch[outer]->destination;
      if (is_reply_channel(destination) && broker_->find(destination) == nullptr)
        continue;
      auto& to = broker_->at(destination);
      const auto& messages = batch[outer]->messages;
      for (std::size_t inner = 0; inner < messages.size(); ++inner) {
        const auto only = messages[inner].only_group();
        if (!only.empty() && !to.groups.contains(only)) {
          refused.push_back(missing_group(outer, inner, messages[inner]));
          continue;
        }
        auto& stored = to.log.append(messages[inner], now);
        for (auto& [name, member] : to.groups)
          member.offer(stored);
      }
      broker_->wake(destination);
    }
    return refused;
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    const std::lock_guard lock{broker_->mutex};
    const auto now = wall_now();
    std::vector<exchange_reply> replies;
    for (const auto* request : batch) {
      const auto& spec = request->subscription->group;
      auto& reply = replies.emplace_back();
      auto& member = broker_->at(spec, now + terms_.lease);
      if (member.exchange(*request, reply, broker_->last_lease, now, terms_.lease))
        broker_->wake(spec.destination);
      auto& from = broker_->at(spec.destination);
      from.log.trim(terms_.of(spec.destination), now);
      if (request->fetch.messages > 0 && reply.messages.empty() && wake_)
        from.watchers.emplace(this, &wake_);
    }
    return replies;
  }

  upkeep maintain() override {
    const std::lock_guard lock{broker_->mutex};
    const auto now = wall_now();
    const auto jump = broker_->clock.check(now, terms_.lease);
    upkeep result;
    for (auto& [name, kept] : broker_->destinations) {
      if (jump)
        for (auto& [group_name, member] : kept.groups)
          member.realign(*jump, now + terms_.lease);
      std::erase_if(kept.groups, [now](const auto& named) { return named.second.abandoned(now); });
      bool has_work = false;
      for (auto& [group_name, member] : kept.groups) {
        if (member.move_due(now, result.next_due))
          broker_->wake(name);
        has_work = has_work || member.has_work();
      }
      kept.log.trim(terms_.of(name), now);
      if (has_work)
        result.with_work.push_back(name);
    }
    broker_->drop_unused_reply_channels();
    return result;
  }

  page browse(std::string_view name, std::int64_t from) override {
    const std::lock_guard lock{broker_->mutex};
    auto* found = broker_->find(name);
    return found != nullptr ? found->log.browse(from) : page{};
  }

  void remove(std::string_view name, std::span<const std::int64_t> positions) override {
    const std::lock_guard lock{broker_->mutex};
    if (auto* found = broker_->find(name))
      for (const auto position : positions)
        found->log.remove(position);
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    const std::lock_guard lock{broker_->mutex};
    std::vector<destination_status> all;
    for (const auto& [name, kept] : broker_->destinations) {
      if (only.empty() ? is_reply_channel(name) : name != only)
        continue;
      auto& figures = all.emplace_back(destination_status{name, kept.log.kept()});
      for (const auto& [group_name, member] : kept.groups)
        if (!member.temporary())
          figures.groups.push_back(member.status(wall_now()));
    }
    return all;
  }

private:
  std::shared_ptr<broker> broker_;
  terms terms_;
  waker wake_;
};

class memory_transport final : public transport {
public:
  memory_transport(std::shared_ptr<broker> shared, const settings& from)
      : broker_{std::move(shared)}, terms_{from} {}

  transports::capabilities capabilities() const override { return {.durable = false}; }
  kv_store* kv() override { return &broker_->kv; }

  std::unique_ptr<connection> connect(instant, waker wake) override {
    return std::make_unique<memory_connection>(broker_, terms_, std::move(wake));
  }

private:
  std::shared_ptr<broker> broker_;
  terms terms_;
};

std::shared_ptr<broker> named_broker(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<broker>> named;
  const std::lock_guard lock{mutex};
  std::erase_if(named, [](const auto& entry) { return entry.second.expired(); });
  auto shared = named[name].lock();
  if (!shared)
    named[name] = shared = std::make_shared<broker>();
  return shared;
}

std::unique_ptr<transport> make(const url& address, const settings& from) {
  if (!address.hosts.empty() || !address.query.empty())
    throw usage_error{fmt::format("'{}' takes no host or option; write memory: or memory:NAME",
                                  address.redacted)};
  return std::make_unique<memory_transport>(
      address.path.empty() ? std::make_shared<broker>() : named_broker(address.path), from);
}

} // namespace
} // namespace mailroom::memory

MAILROOM_BACKEND(memory) {
  mailroom::transports::register_scheme("memory", mailroom::memory::make);
}
