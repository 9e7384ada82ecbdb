// Every part of a running app is a supervised actor.

#include <thread>

#include <mailroom/caf.hpp>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

texts paths_of(const app& running) {
  texts paths;
  for (const auto& each : running.health().components)
    paths.push_back(each.path);
  return paths;
}

void kill_and_await_restart(app& running, const std::string& path) {
  const auto place = tree_of(running).find(path);
  caf::actor victim;
  eventually(path + " to run", [&] { return static_cast<bool>(victim = place.current()); });
  detail::request_stop(victim, caf::exit_reason::kill);
  eventually(path + " to restart", [&] {
    const auto now = place.current();
    return now && now != victim && running.health().up();
  });
}

/// Sends without a break, and remembers what was confirmed.
class traffic {
public:
  traffic(app& sender, const std::string& destination)
      : thread_{[this, &sender, destination](const std::stop_token& token) {
          for (int round = 0; !token.stop_requested(); ++round)
            send_round(sender, destination, "r" + std::to_string(round) + "-");
        }} {}

  /// Waits until one more round is confirmed, and returns all that is.
  texts wait_for_more() const { return confirmed_.wait_for_count(confirmed_.items().size() + 20); }

  texts finish() {
    thread_ = {};
    return confirmed_.items();
  }

private:
  void send_round(app& sender, const std::string& destination, const std::string& prefix) {
    try {
      sender.send_batch(destination, interleaved({prefix}, 10));
      for (auto& payload : numbered(prefix, 10))
        confirmed_.add(std::move(payload));
    } catch (const unavailable&) {
      // Rule 1 promises nothing of a send that threw.
    }
    std::this_thread::sleep_for(2ms);
  }

  recorder<> confirmed_;
  std::jthread thread_;
};

TEST_CASE_METHOD(sandbox, "killing any actor under traffic restarts it and loses nothing") {
  const auto group = "listeners/" + orders + "/workers";
  auto actors = [&] {
    app app{with()};
    app.listen(orders, {.concurrency = 2}, [](std::string_view) {});
    app.start();
    return paths_of(app);
  }();
  REQUIRE_THAT(actors,
               Contains(texts{"connections", "connections/admin", "connections/receiver",
                              "connections/sender", "retry-delayer", "listeners", group,
                              group + "/listener", group + "/worker-1", group + "/worker-2"}));

  for (const auto& path : actors) {
    CAPTURE(path);
    recorder finished;
    // What was on its way to a killed listener comes back when its lease lapses.
    const bool kills_listener = (group + "/listener").starts_with(path);
    app app{kills_listener ? with(short_lease) : with()};
    app.listen(orders, {.concurrency = 2}, [&](const std::string& payload, delivery& current) {
      if (payload.ends_with("-3") && current.attempt() == 1)
        throw std::runtime_error{"once"};
      finished.add(payload);
    });
    app.start();
    traffic sender{app, orders};
    for (int life = 0; life < 3; ++life) {
      sender.wait_for_more();
      kill_and_await_restart(app, path);
      status_of(app, orders);
      app.declare(orders);
    }
    sender.wait_for_more();
    const auto confirmed = sorted(sender.finish());
    eventually("every confirmed send",
               [&] { return std::ranges::includes(distinct(finished.items()), confirmed); });
    wait_until_drained(app);
    CHECK(app.dead_letters(orders).list().empty());
    CHECK(paths_of(app) == actors);
  }
}

TEST_CASE_METHOD(sandbox, "a handler that is running when an actor is killed is not run twice") {
  const auto group = "listeners/" + orders + "/workers";
  recorder seen;
  gate finish;
  app app{with({{"messaging.lease", "2s"}})};
  auto listener = app.listen(orders, {.concurrency = 2}, [&](const std::string& payload) {
    seen.add(payload);
    if (payload == "held")
      finish.wait();
  });
  app.start();
  app.send(orders, "held");
  seen.wait_for("held");
  for (const auto& path : texts{"connections/receiver", "retry-delayer", group + "/listener"})
    kill_and_await_restart(app, path);
  app.send(orders, "marker");
  seen.wait_for("marker");
  finish.open();
  wait_until_handled(listener, 2);
  wait_until_drained(app);
  CHECK(seen.items() == texts{"held", "marker"});
}

TEST_CASE_METHOD(sandbox, "a user's own actor is supervised, and can send as it stops") {
  recorder<int> lives;
  app app{with()};
  // CAF forms a null reference when it spawns a function with no arguments.
  auto body = [&](caf::event_based_actor* self, const std::string& destination) -> caf::behavior {
    detail::on_stop_request(self, [&, self, destination](const caf::exit_msg& request) {
      app.send(destination, "farewell");
      self->quit(request.reason);
    });
    lives.add(1);
    return {[self](int) { self->quit(caf::sec::runtime_error); }};
  };
  auto place = supervise(app, {.id = "mine", .start = [&](const child_context& context) {
                                 return context.system.spawn<caf::detached>(body, orders);
                               }});
  app.start();
  CHECK(place.path() == "actors/mine");
  kill_and_await_restart(app, place.path());
  detail::post(place.current(), 1);
  lives.wait_for_count(3);
  eventually("the app to be up", [&] { return app.health().up(); });
  const auto health = app.health();
  CHECK(std::ranges::find(health.components, place.path(), &component::path)->restarts == 2);
  app.stop();
  CHECK(kept() == texts{"farewell"});
}

} // namespace
} // namespace mailroom::test
