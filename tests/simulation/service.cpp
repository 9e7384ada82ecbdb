#include "service.hpp"

#include "tree.hpp"
#include "workers.hpp"

#include "alarm.hpp"
#include "connections/receiver.hpp"
#include "connections/requester.hpp"
#include "messaging/listener_actor.hpp"
#include "messaging/retry_delayer.hpp"

namespace simulation {

using namespace mailroom::detail;
using mailroom::supervisor;

struct service::parts {
  struct listening {
    std::string id;
    listener_status status;
    std::shared_ptr<dispatcher> work{};
    std::shared_ptr<ledger> book{};
    std::optional<workers> crew{};
    bool drained = false;
  };

  parts(std::string name, const plan& planned, broker& server, machine& host,
        std::function<void()> on_end)
      : planned{planned}, server{server}, host{host}, on_end{std::move(on_end)},
        status{std::move(name)} {
    const auto sending = [this](mailroom::instant) { return connect("connections/sender", {}); };
    const receiver_setup receiving{
        .open =
            [this](mailroom::instant, transports::waker wake) {
              return connect("connections/receiver", std::move(wake));
            },
        .roster = &roster,
        .timeout = planned.broker_timeout,
        .lease = planned.lease,
        .retry_delayer = [place = actors.find("delayer")] { return place.current(); }};
    actors.start(
        {.children = {supervisor("connections", {.children = {requester("sender", sending, sends),
                                                              receiver("receiver", receiving)}}),
                      supervisor("listeners", {}),
                      retry_delayer("delayer", {actors.find("connections/receiver")},
                                    planned.lease / 4)}},
        [this](const std::string&) {
          sim.after(
              0ms, [this] { end("gives up"); }, &this->host);
        });
    sends.on_work(nudger(actors.find("connections/sender")));
  }

  std::unique_ptr<transports::connection> connect(const char* path, transports::waker wake) {
    return server.connect(status, std::move(wake), [this, path] {
      sim.stall(host, actors.find(path).current(), planned.broker_timeout);
    });
  }

  void listen(const char* to, int group, const mailroom::listen_options& options) {
    const auto id = fmt::format("l{}", listeners.size());
    auto& added =
        listeners.emplace_back(id, listener_status{status.name + "." + id, &status, group});
    added.work = std::make_shared<dispatcher>(listener_terms{
        to, options, options.batch_size, *planned.settings, {.pushes = planned.pushes}});
    added.book = std::make_shared<ledger>(added.work, trial_under_way);
    added.crew.emplace(workers::setup{sim, planned, server.judge, host, added.status, *added.work,
                                      [this] { end("is killed by a message"); }});
    sim.note("{} listens to {} in {}: concurrency {}, batches of {}", added.status.name, to,
             options.group, options.concurrency, options.batch_size);

    const auto& subscription = added.work->terms().subscription;
    server.listeners[subscription.get()] = &added.status;
    added.work->lifecycle().begin();
    roster.add({&subscription, 1});
    added.work->connect({nudger(actors.find("listeners/" + id + "/listener")),
                         [&crew = *added.crew](int index) { crew.wake(index); }});
    const listener_setup setup{added.book, actors.find("connections/receiver"), &sends,
                               [this, &added] { retire(added); }};
    actors.add("listeners", supervisor(id, {.children = {listener_actor("listener", setup)}}));
  }

  void retire(listening& done) {
    if (!status.alive)
      return;
    sim.note("{} has drained", done.status.name);
    server.judge.drained(done.status);
    done.drained = true;
    roster.remove(done.work->terms().subscription);
    actors.remove("listeners", done.id);
    if (std::ranges::all_of(listeners, &listening::drained))
      sim.after(
          0ms, [this] { end("exits"); }, &host);
  }

  void end(std::string_view how) {
    sim.note("{} {}", status.name, how);
    status.alive = false;
    status.disturbed = true;
    actors.destroy();
    on_end();
  }

  std::string pick_actor() {
    const auto family = fmt::format("listeners/l{}", sim.between(0, listener_count() - 1));
    return sim.one_of<std::string>({"connections/receiver", "connections/receiver",
                                    "connections/sender", "delayer", family + "/listener",
                                    family + "/listener", family, "connections", "listeners"});
  }

  int listener_count() const { return static_cast<int>(listeners.size()); }

  void hold_up(duration span) {
    status.disturbed = true;
    status.held_up_until = std::max(status.held_up_until, sim.now()) + span;
  }

  const plan& planned;
  broker& server;
  world& sim = server.sim;
  machine& host;
  std::function<void()> on_end;
  process_status status;
  std::atomic_flag trial_under_way;
  group_roster roster;
  request_queue sends{*planned.settings};
  std::deque<listening> listeners;
  bool stopping = false;
  bool is_refused = false;
  tree actors{sim, host};
};

service::service(std::string name, const plan& planned, broker& server, machine& host,
                 std::function<void()> on_end)
    : parts_{std::make_unique<parts>(std::move(name), planned, server, host, std::move(on_end))} {}

service::~service() {
  parts_->status.alive = false;
}

process_status& service::status() {
  return parts_->status;
}

void service::listen(int group, int concurrency, std::size_t batch_size) {
  auto options = parts_->planned.groups[group];
  options.concurrency = concurrency;
  options.batch_size = batch_size;
  parts_->listen(destination, group, options);
}

void service::listen_in_vain() {
  if (parts_->stopping || parts_->actors.finished())
    return;
  parts_->is_refused = true;
  parts_->listen(forbidden_destination, -1, {.group = "intruders", .batch_size = 1});
}

void service::pause_a_listener(duration span) {
  auto& sim = parts_->sim;
  auto& chosen = parts_->listeners[sim.between(0, parts_->listener_count() - 1)];
  sim.note("{} is paused for {} ms", chosen.status.name, span.count());
  chosen.work->set_paused(true);
  sim.after(
      span, [&chosen] { chosen.work->set_paused(false); }, &parts_->host);
}

void service::shut_down(duration within) {
  auto& self = *parts_;
  if (std::exchange(self.stopping, true))
    return;
  self.sim.note("{} is told to stop within {} ms", self.status.name, within.count());
  for (auto& next : self.listeners) {
    next.status.stop_by = self.sim.now() + within;
    next.work->stop(within);
  }
  const auto allowed = within + self.planned.broker_timeout + 100ms;
  const auto check_gone = [&self, asked_at = self.sim.now()] {
    self.sim.require(self.status.held_up_until >= asked_at, "rule 10: {} is late to exit",
                     self.status.name);
  };
  self.sim.after(allowed, check_gone, &self.host);
}

void service::crash_an_actor() {
  const auto path = parts_->pick_actor();
  parts_->sim.note("{} of {} crashes", path, status().name);
  parts_->hold_up(1s);
  status().lost_an_actor = true;
  request_stop(parts_->actors.find(path).current(), caf::exit_reason::kill);
}

void service::stall_an_actor(duration span) {
  const auto path = parts_->pick_actor();
  parts_->sim.note("{} of {} stalls for {} ms", path, status().name, span.count());
  parts_->hold_up(span);
  parts_->sim.stall(parts_->host, parts_->actors.find(path).current(), span);
}

void service::freeze(duration span) {
  parts_->sim.note("{} is frozen for {} ms", status().name, span.count());
  parts_->hold_up(span);
  parts_->sim.pause(parts_->host, span);
}

void service::die() {
  parts_->end("is killed");
}

std::size_t service::held() {
  std::size_t sum = 0;
  for (const auto& next : parts_->listeners) {
    const auto count = next.book->held();
    parts_->sim.require(count <= parts_->planned.most_in_flight, "rule 8: {} holds {} messages",
                        next.status.name, count);
    sum += count;
  }
  return sum;
}

std::string service::health_fault() const {
  bool names_refusal = false;
  for (const auto& next : parts_->actors.health().components) {
    if (next.state == mailroom::condition::up)
      continue;
    if (next.cause.find("forbidden/intruders") == std::string::npos)
      return fmt::format("{} is not up: {}", next.path, next.cause);
    names_refusal = true;
  }
  return parts_->is_refused && !names_refusal ? "the refused group is not named" : "";
}

} // namespace simulation
