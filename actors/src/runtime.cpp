#include "runtime.hpp"

#include "alarm.hpp"
#include "connections/link.hpp"
#include "connections/receiver.hpp"
#include "connections/requester.hpp"
#include "messaging/listener_actor.hpp"
#include "messaging/retry_delayer.hpp"
#include "messaging/worker.hpp"
#include "stop_signals.hpp"
#include "transactions/inbox_filter.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <unistd.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto receiver_path = "connections/receiver";
constexpr auto inbox_path = "connections/inbox";
constexpr auto delayer_path = "retry-delayer";

} // namespace

runtime::runtime(const mailroom::settings& from)
    : transport_{transports::open(from)}, settings{from}, checks{from},
      capabilities{transport_->capabilities()} {
  log::configure(from);
  auto spool_file = detail::spool::open_file(from);
  const auto open = [to = transport_](instant deadline) { return to->connect(deadline, {}); };
  supervisor_spec root{.children = {
                           supervisor("connections", {.children =
                                                          {
                                                              requester("sender", open, sends),
                                                              requester("admin", open, admin),
                                                              receiver("receiver", receiving()),
                                                          }}),
                           supervisor("sweepers", {}),
                           supervisor("listeners", {}),
                           supervisor("actors", {}),
                       }};
  tree_ = std::make_unique<supervision_tree>(std::move(root),
                                             [this](const std::string& why) { fail(why); });
  sends.on_work(nudger(tree_->find("connections/sender")));
  admin.on_work(nudger(tree_->find("connections/admin")));
  if (spool_file)
    spool.emplace(*tree_, sweeper::setup{"spool", std::move(spool_file), transport_, from, &sent});
}

shared_state::host runtime::state_host() {
  return {.tree = [this]() -> supervision_tree& { return tree(); },
          // A transport is shared so that writers to one SQLite file take turns.
          .open = [this](const url& address,
                         std::string_view setting) -> std::shared_ptr<transports::transport> {
            if (address.redacted == settings.address("mailroom.messaging.url").redacted)
              return transport_;
            if (address.scheme == "sqlite" &&
                address.redacted == settings.describe("mailroom.db.url").value)
              return database.transport();
            return transports::open(address, setting, settings);
          },
          .in_transaction = [this] { return open_transaction::of(*this) != nullptr; }};
}

receiver_setup runtime::receiving() {
  return {.open =
              [to = transport_](instant deadline, transports::waker wake) {
                return to->connect(deadline, std::move(wake));
              },
          .roster = &roster_,
          .timeout = sends.timeout(),
          .lease = settings.time("mailroom.messaging.lease"),
          .retry_delayer = [this] { return tree_->find(delayer_path).current(); }};
}

/// A receiver of their own, so that an outage of the database holds up no other listeners.
void runtime::start_inbox() {
  std::call_once(inbox_started_, [this] {
    auto setup = receiving();
    setup.open = inbox_filter(transport_, database.transport(), settings);
    tree_->add("connections", receiver("inbox", setup));
    database.outbox().start();
  });
}

runtime::~runtime() = default;

listener runtime::add_listener(std::shared_ptr<dispatcher> work,
                               std::function<void(handling&)> handler) {
  open_transaction::refuse_inside(*this, "listen");
  transport_->check_listen(*work->terms().subscription);
  if (work->terms().subscription->deduplicate_by)
    database.require_shared("deduplicate");
  std::unique_lock lock{mutex_};
  if (stop_requested_)
    throw usage_error{"this app has been stopped; listen before that, or make another app"};
  work->set_paused_by_fleet(fleet.holds(work->terms().group()));
  registered added{work, std::move(handler), free_id(work->terms().name())};
  if (!started_) {
    listeners_.push_back(std::move(added));
  } else {
    listeners_.push_back({work, {}, added.id});
    lock.unlock();
    launch({std::move(added)});
  }
  return listener{std::move(work)};
}

void runtime::retire_counts() {
  listeners_.remove_if([this](const registered& old) {
    if (!old.work->lifecycle().removed_by({}) || old.work->has_busy_worker())
      return false;
    ended_.add(*old.work);
    return true;
  });
}

void runtime::drop_counts(const std::string& destination, const std::string& group) {
  const std::lock_guard lock{mutex_};
  retire_counts();
  ended_.drop(destination, group);
}

/// One program may listen twice in one group.
std::string runtime::free_id(const std::string& name) {
  retire_counts();
  auto id = name;
  for (int copy = 2; std::ranges::count(listeners_, id, &registered::id) > 0; ++copy)
    id = fmt::format("{}#{}", name, copy);
  return id;
}

void runtime::start() {
  open_transaction::refuse_inside(*this, "start");
  state.check();
  std::vector<registered> starting;
  {
    const std::lock_guard lock{mutex_};
    if (std::exchange(started_, true)) {
      if (stop_requested_)
        throw usage_error{"an app starts once; make another one to start again"};
      return;
    }
    for (auto& next : listeners_)
      starting.push_back({next.work, std::exchange(next.handler, {}), next.id});
  }
  // First, so that it learns what is paused while the groups are declared.
  fleet.start();
  stop_pipe_.open(settings,
                  starting.empty() ? "" : starting.front().work->terms().group().destination,
                  [this] { request_stop(settings.time("mailroom.shutdown.timeout")); });
  launch(std::move(starting));
  state.schedules.start();
  // For what other processes, and earlier lives of this one, have left.
  if (database.may_hold_messages())
    database.outbox().start();
  if (spool)
    spool->forwarder.start();
  running_ = true;
}

void runtime::launch(std::vector<registered> starting) {
  std::erase_if(starting,
                [](const registered& next) { return next.work->lifecycle().ended_by({}); });
  if (starting.empty())
    return;
  std::vector<transports::group_spec> groups;
  groups.reserve(starting.size());
  for (const auto& next : starting)
    groups.push_back(next.work->terms().group());
  try {
    admin.call([&](transports::connection& broker) { broker.declare(groups); });
  } catch (...) {
    // An outage is waited out by the receiver, which declares them before it reads.
    if (!is_passing(std::current_exception())) {
      for (const auto& next : starting)
        next.work->stop(0ms);
      throw;
    }
  }
  begin(std::move(starting));
}

void runtime::add_own_listener(std::shared_ptr<dispatcher> work,
                               std::function<void(handling&)> handler, std::string id) {
  if (id.empty())
    id = work->terms().name();
  begin({{std::move(work), std::move(handler), std::move(id)}});
}

void runtime::begin(std::vector<registered> starting) {
  std::erase_if(starting, [](const registered& next) { return !next.work->lifecycle().begin(); });
  std::vector<group_roster::member> members;
  members.reserve(starting.size());
  for (const auto& next : starting)
    members.push_back(next.work->terms().subscription);
  roster_.add(members);
  std::call_once(delayer_started_, [this] {
    // Leases and temporary groups need looking after however seldom the user wants to poll.
    const auto poll = std::min({settings.time("mailroom.messaging.db.poll"),
                                settings.time("mailroom.messaging.lease") / 4,
                                settings.time("mailroom.messaging.inbox.stagnation") / 4});
    tree_->add("", retry_delayer(delayer_path,
                                 {tree_->find(receiver_path), tree_->find(inbox_path)}, poll));
  });
  for (const auto& next : starting)
    spawn(next);
}

void runtime::spawn(const registered& starting) {
  const auto& work = starting.work;
  const auto place_of = [&](const std::string& child) {
    return tree_->find(fmt::format("listeners/{}/{}", starting.id, child));
  };

  const bool deduplicates = work->terms().subscription->deduplicate_by.has_value();
  if (deduplicates)
    start_inbox();
  supervisor_spec family;
  family.children.push_back(listener_actor(
      "listener", {.ledger = std::make_shared<ledger>(work),
                   .receiver = tree_->find(deduplicates ? inbox_path : receiver_path),
                   .sends = &sends,
                   .on_drained = [this, work, id = starting.id] { retire(*work, id); }}));
  std::vector<std::function<void()>> wake_workers;
  for (int index = 0; index < work->terms().concurrency; ++index) {
    auto id = fmt::format("worker-{}", index + 1);
    wake_workers.push_back(nudger(place_of(id)));
    family.children.push_back(worker(std::move(id), index, {work, starting.handler, this}));
  }
  work->connect({nudger(place_of("listener")),
                 [wake = std::move(wake_workers)](int index) { wake[index](); }});
  tree_->add("listeners", supervisor(starting.id, std::move(family)));
}

/// Runs in the listener's actor, so nothing here waits.
void runtime::retire(dispatcher& work, const std::string& id) {
  roster_.remove(work.terms().subscription);
  if (const auto& group = work.terms().group(); group.temporary)
    sends.push({.call =
                    [group](transports::connection& broker) {
                      broker.forget(group.destination, group.name);
                    },
                .done = [](const auto&, const auto&) {}});
  work.lifecycle().end(tree_->remove("listeners", id));
}

std::vector<std::shared_ptr<dispatcher>> runtime::all_listeners() {
  const std::lock_guard lock{mutex_};
  std::vector<std::shared_ptr<dispatcher>> all;
  for (const auto& next : listeners_)
    all.push_back(next.work);
  return all;
}

std::int64_t runtime::messages_settled() {
  std::int64_t count = 0;
  for (const auto& work : all_listeners()) {
    const auto [handled, retried, dead, expired, duplicates] = work->lifecycle().stats();
    count += handled + retried + dead + expired + duplicates;
  }
  return count;
}

instance_report runtime::report() {
  std::unique_lock lock{mutex_};
  auto totals = ended_;
  for (const auto& next : listeners_)
    totals.add(*next.work);
  const bool is_learning = held_to_learn_;
  lock.unlock();
  auto listeners = totals.report();
  for (auto& next : listeners)
    next.paused = next.paused && !is_learning;
  return {.id = state.instance_id(),
          .application = settings.text("mailroom.application.name"),
          .host = host_name(),
          .pid = ::getpid(),
          .version = MAILROOM_VERSION,
          .phase = phase(),
          .started = made_at_,
          .reported = wall_now(),
          .health = tree_->health(),
          .listeners = std::move(listeners),
          .senders = sent.report(),
          .schedules = state.schedules.report(),
          .unsent = {database.last_seen(), spool ? spool->forwarder.last_seen() : std::nullopt}};
}

void runtime::obey_fleet() {
  const std::lock_guard lock{mutex_};
  held_to_learn_ = fleet.is_learning();
  for (const auto& next : listeners_)
    next.work->set_paused_by_fleet(fleet.holds(next.work->terms().group()));
}

void runtime::request_stop(duration within) {
  stop_requested_ = true;
  for (const auto& work : all_listeners())
    work->stop(within);
  state.schedules.request_stop(within);
  stop_signals::wake();
}

bool runtime::drained_by(instant deadline) {
  return state.schedules.drained_by(deadline) &&
         std::ranges::all_of(all_listeners(), [deadline](const auto& work) {
           return work->lifecycle().ended_by(deadline);
         });
}

void runtime::stop() {
  request_stop(settings.time("mailroom.shutdown.timeout"));
  if (!on_worker_thread)
    finish_work();
}

void runtime::finish_work() {
  state.schedules.drained_by(instant::max());
  for (const auto& work : all_listeners())
    work->wait_until_stopped();
  state.stop();
  tree_->remove("", "actors").wait();
  // Handlers and actors have had their replies.
  requests.close("the app has stopped");
  roll_call.stop();
  fleet.stop();
  tree_->remove("", delayer_path).wait();
  sends.wait_until_empty();
  database.flush();
  if (spool) {
    spool->writes.wait_until_empty();
    spool->forwarder.flush();
  }
  stop_pipe_.close();
}

bool runtime::close() {
  // Even on a worker's thread, which can then only be another app's.
  request_stop(settings.time("mailroom.shutdown.timeout"));
  finish_work();
  state.close();
  close_queues("the app has been destroyed");
  // Stopping the tree would only wait for the same handlers again.
  if (std::ranges::any_of(all_listeners(), &dispatcher::has_busy_worker)) {
    for (const auto* id : {"state", "sweepers", "connections"})
      tree_->remove("", id).wait_for(1s);
    return false;
  }
  return tree_->stop();
}

void runtime::close_queues(const std::string& why) {
  sends.close(why);
  admin.close(why);
  if (spool)
    spool->writes.close(why);
}

void runtime::fail(const std::string& why) {
  failed_ = true;
  close_queues(fmt::format("mailroom has stopped, and the program needs a restart: {}", why));
  requests.abandon("mailroom has stopped");
  request_stop(0ms);
  for (const auto& work : all_listeners())
    work->lifecycle().end();
}

} // namespace mailroom::detail
