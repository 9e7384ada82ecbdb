#include "claim.hpp"
#include "due.hpp"
#include "inspect.hpp"
#include "poller.hpp"
#include "retention.hpp"
#include "schema.hpp"
#include "settle.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace mailroom::sql {
namespace {

using namespace transports;

/// The indices of the items in the order of their rows, which is the order in which every
/// transaction takes its locks.
template <class Items, class Name>
std::vector<std::size_t> in_lock_order(const Items& items, Name name) {
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return name(items[index]); });
  return order;
}

auto name_of(const group_spec& spec) {
  return std::tie(spec.destination, spec.name);
}

/// What a transport's connections share.
struct store {
  store(std::unique_ptr<database> engine, const settings& from)
      : engine{std::move(engine)}, terms{from}, timeout{from.time("mailroom.messaging.timeout")} {}

  std::unique_ptr<database> engine;
  transports::terms terms;
  duration timeout;
  poller::local_sends sends;
};

class sql_connection final : public connection {
public:
  sql_connection(std::shared_ptr<store> shared, instant deadline, waker wake)
      : store_{std::move(shared)}, wake_{std::move(wake)},
        link_{store_->engine->open(deadline, wake_)} {
    migrate(*link_, *store_->engine);
  }

  void set_deadline(instant deadline) override { link_->set_deadline(deadline); }

  void declare(std::span<const group_spec> groups) override {
    link_->begin(access::write);
    for (const auto index : in_lock_order(groups, name_of))
      declare_group(*link_, groups[index], terms_.lease);
    link_->commit();
  }

  bool forget(std::string_view destination, std::string_view group) override {
    link_->begin(access::write);
    const auto found = find_group(*link_, destination, group);
    if (found)
      forget_group(*link_, found->id);
    link_->commit();
    return found.has_value();
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    link_->begin(access::write);
    std::vector<refusal> refused;
    std::map<std::string, std::vector<record>> accepted;
    std::map<std::pair<std::string_view, std::string_view>, bool> groups;
    for (std::size_t outer = 0; outer < batch.size(); ++outer) {
      const auto& [destination, messages] = *batch[outer];
      auto& records = accepted[destination];
      for (std::size_t inner = 0; inner < messages.size(); ++inner) {
        if (auto why = link_->refuses_size(messages[inner].packed().size())) {
          refused.push_back({outer, inner, std::move(*why)});
          continue;
        }
        if (const auto only = messages[inner].only_group(); !only.empty()) {
          const auto [exists, first] = groups.try_emplace({destination, only});
          if (first)
            exists->second = find_group(*link_, destination, only).has_value();
          if (!exists->second) {
            refused.push_back(missing_group(outer, inner, messages[inner]));
            continue;
          }
        }
        records.push_back(messages[inner]);
      }
    }
    for (const auto& [destination, records] : accepted) {
      auto locked = lock_destination(*link_, destination);
      chunk_log{*link_, locked.id}.append(locked, records);
      link_->announce(destination);
    }
    link_->commit();
    store_->sends.note();
    return refused;
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    std::vector<exchange_reply> replies(batch.size());
    link_->begin(access::write);
    for (const auto index : in_lock_order(
             batch, [](const auto* request) { return name_of(request->subscription->group); }))
      serve(*batch[index], replies[index]);
    link_->commit();
    return replies;
  }

  upkeep maintain() override {
    auto result = move_due(*link_, terms_.lease);
    if (retention_.step(*link_))
      result.next_due = duration::zero();
    return result;
  }

  page browse(std::string_view destination, std::int64_t from) override {
    page result;
    link_->begin(access::read);
    if (const auto found = find_destination(*link_, destination)) {
      result.end = found->next_position;
      const chunk_log log{*link_, found->id};
      message_builder copies{std::string{destination}};
      log.read(log.chunks(from, result.end, {4096, 4 << 20}), [&](position at, record item) {
        if (at >= from)
          result.messages.push_back({at, copies.copy(item)});
      });
    }
    link_->commit();
    return result;
  }

  void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
    link_->begin(access::write);
    chunk_log log{*link_, lock_destination(*link_, destination).id};
    log.thin(log.chunks_holding(positions),
             [&](position at) { return !std::ranges::binary_search(positions, at); });
    link_->commit();
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    link_->begin(access::read);
    auto all = sql::inspect(*link_, only);
    link_->commit();
    return all;
  }

private:
  void serve(const exchange_request& request, exchange_reply& reply) {
    const auto& spec = request.subscription->group;
    locked_group group{*link_, spec, terms_.lease};
    settle(group, request, reply);
    claim(group, request, reply);
    group.save();

    if (const auto due = group.slices.earliest_due())
      keep_sooner(reply.next_due, duration{*due - group.now});
    if (group.slices.freed_work())
      link_->announce(spec.destination);
    if (request.fetch.messages > 0 && reply.messages.empty())
      watch(spec.destination);
    if (!request.settle.empty())
      retention_.note(spec.destination);
  }

  void watch(const std::string& destination) {
    if (!wake_ || link_->watch(destination))
      return;
    if (!poller_)
      poller_.emplace(*store_->engine, store_->sends, wake_, store_->timeout);
    poller_->watch(destination);
  }

  std::shared_ptr<store> store_;
  const terms& terms_ = store_->terms;
  waker wake_;
  std::optional<poller> poller_; // Before the session, whose locks must not wait for its thread.
  std::unique_ptr<session> link_;
  retention retention_{terms_};
};

class sql_transport final : public transport {
public:
  explicit sql_transport(std::shared_ptr<store> shared) : store_{std::move(shared)} {}

  transports::capabilities capabilities() const override { return {}; }

  std::string schema_script() const override {
    return sql::schema_script(store_->engine->dialect());
  }

  std::unique_ptr<connection> connect(instant deadline, waker wake) override {
    return std::make_unique<sql_connection>(store_, deadline, std::move(wake));
  }

private:
  std::shared_ptr<store> store_;
};

} // namespace

std::unique_ptr<transport> make_transport(std::unique_ptr<database> engine, const settings& from) {
  return std::make_unique<sql_transport>(std::make_shared<store>(std::move(engine), from));
}

} // namespace mailroom::sql
