#include "audit.hpp"
#include "claim.hpp"
#include "database_link.hpp"
#include "due.hpp"
#include "inspect.hpp"
#include "intake.hpp"
#include "kv.hpp"
#include "outbox.hpp"
#include "publish.hpp"
#include "retention.hpp"
#include "schema.hpp"
#include "settle.hpp"
#include "user_session.hpp"

#include <algorithm>
#include <atomic>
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

class sql_connection final : public connection {
public:
  sql_connection(std::shared_ptr<store> shared, instant deadline, waker wake)
      : store_{std::move(shared)}, wake_{std::move(wake)},
        link_{store_->engine->open(deadline, wake_, purpose::ours)} {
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
      forget_group(*link_, destination, found->id);
    link_->commit();
    return found.has_value();
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    auto refused = store_->room.publish(*link_, batch, sql::publish);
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
    require_version(*link_);
    audit_.step(*link_);
    auto result = move_due(*link_, terms_.lease, clock_);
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
    require_version(*link_);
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
    reply.more = mend_slices(group) || reply.more;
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
  audit audit_{terms_.lease};
  detail::clock_watch clock_;
};

class sql_transport final : public transport, transports::database, kv_store {
public:
  explicit sql_transport(std::shared_ptr<store> shared) : store_{std::move(shared)} {}

  transports::capabilities capabilities() const override { return {}; }

  std::string schema_script() const override {
    return sql::schema_script(store_->engine->dialect());
  }

  std::unique_ptr<connection> connect(instant deadline, waker wake) override {
    return std::make_unique<sql_connection>(store_, deadline, std::move(wake));
  }

  transports::database* database() override { return this; }
  kv_store* kv() override { return this; }

private:
  std::unique_ptr<kv_link> open_kv(instant deadline) override {
    return open_kv_link(store_, deadline);
  }

  std::unique_ptr<push_listener> listen_to_pushes(push_handlers handlers) override {
    return read_pushes(store_, std::move(handlers));
  }

  std::unique_ptr<user_session> open_session(instant deadline) override {
    return open_user_session(store_, deadline);
  }

  std::unique_ptr<database_link> open_link(instant deadline) override {
    return open_database_link(store_, deadline);
  }

  void adopt(native_handle connection, instant deadline) override {
    if (store_->engine->adopt(connection) || has_tables_)
      return;
    connect(deadline, {});
    has_tables_ = true;
  }

  void stash_through(native_handle connection, const publication& sends) override {
    // The transaction may have ended since it was adopted.
    store_->engine->adopt(connection);
    const auto rows = as_arguments(outbox::rows_of(sends));
    for (std::size_t first = 0; first < rows.size(); first += outbox::insert.arity)
      store_->engine->run_through(connection, outbox::insert.text,
                                  std::span{rows}.subspan(first, outbox::insert.arity));
  }

  std::shared_ptr<store> store_;
  std::atomic<bool> has_tables_ = false;
};

} // namespace

std::unique_ptr<transport> make_transport(std::unique_ptr<sql::database> engine,
                                          const settings& from) {
  return std::make_unique<sql_transport>(std::make_shared<store>(std::move(engine), from));
}

} // namespace mailroom::sql
