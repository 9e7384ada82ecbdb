#include "soak_features.hpp"

#include <chrono>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <thread>

#include <unistd.h>

namespace bench {

using namespace std::chrono_literals;

namespace {

constexpr auto round_length = 2s;
constexpr auto short_life = 20s;

void ignore_text(const std::string&) {}

void fail_first_attempt(const std::string&, mailroom::delivery& delivery) {
  if (delivery.attempt() == 1)
    throw std::runtime_error{"the first attempt fails"};
}

} // namespace

feature_rounds::feature_rounds(mailroom::app& app) : app_{app} {
  add_messaging();
  add_shared_state();
  add_comings_and_goings();
  std::erase_if(features_, [&](const auto& named) { return !wants(named.first); });
}

bool feature_rounds::wants(const std::string& name) const {
  return app_.settings().find("soak.without").value_or("").find(name) == std::string::npos;
}

void feature_rounds::run(const std::stop_token& stop) {
  for (std::size_t round = 0; !stop.stop_requested(); ++round) {
    const auto next = std::chrono::steady_clock::now() + round_length;
    auto running = pause();
    for (const auto& [name, feature] : features_) {
      if (round % feature.every != 0 || stop.stop_requested())
        continue;
      const auto timed_out = [&, &name = name](const std::exception& failure) {
        std::cerr << "soak: " + name + ": " + failure.what() + "\n";
        ++timeouts_;
      };
      ++calls_;
      try {
        feature.use(std::to_string(::getpid()) + "-" + std::to_string(round));
      } catch (const mailroom::unavailable& failure) {
        timed_out(failure);
      } catch (const mailroom::request_timed_out& failure) {
        timed_out(failure);
      }
    }
    running.unlock();
    std::this_thread::sleep_until(std::max(next, std::chrono::steady_clock::now() + 10ms));
  }
}

void feature_rounds::add_messaging() {
  app_.listen("keyed", {.concurrency = 4}, fail_first_attempt);
  features_["retries"].use = [this](const std::string& fresh) {
    app_.send("keyed", fresh, {.key = fresh, .headers = {{fresh, fresh}}});
  };

  if (wants("ordered"))
    app_.listen("ordered", {.concurrency = 2, .ordered = true}, fail_first_attempt);
  features_["ordered"].use = [this](const std::string& fresh) {
    const mailroom::outgoing keyed{fresh, {.key = fresh}};
    app_.send_batch("ordered", {keyed, keyed});
  };

  app_.listen_batch("timed", [](mailroom::batch<std::string>&) {});
  features_["delay"].use = [this](const std::string& fresh) {
    app_.send("timed", fresh, {.delay = 2s});
  };
  features_["priority"].use = [this](const std::string& fresh) {
    app_.send("timed", fresh, {.priority = 5});
  };
  features_["expiry"].use = [this](const std::string& fresh) {
    app_.send("timed", fresh, {.expires = 1ms});
  };

  app_.listen("doomed", [](const std::string&) { throw mailroom::reject{"it is doomed"}; });
  features_["dead-letters"].use = [this](const std::string& fresh) { app_.send("doomed", fresh); };
  features_["replay"] = {12, [this](const std::string&) { app_.dead_letters("doomed").replay(); }};
  features_["purge"] = {5, [this](const std::string&) { app_.dead_letters("doomed").purge(); }};
  features_["status"] = {5, [this](const std::string&) { app_.status(); }};

  app_.listen("once", {.deduplicate = true}, [](const std::string& fresh, mailroom::delivery& it) {
    it.step("copy", [&] { return fresh; });
    it.transaction().send("timed", fresh);
  });
  features_["outbox-and-inbox"].use = [this](const std::string& fresh) {
    app_.transaction([&](mailroom::transaction& opened) {
      opened.send("once", fresh, {.id = fresh});
      opened.send("once", fresh, {.id = fresh});
    });
  };

  app_.listen("echo", [](const std::string& fresh) { return fresh; });
  features_["requests"].use = [this](const std::string& fresh) {
    if (app_.request<std::string>("echo", fresh) != fresh)
      throw std::runtime_error{"a request got another's reply"};
  };
}

void feature_rounds::add_shared_state() {
  features_["cache"].use = [cache = app_.cache<std::string>("soak")](const std::string& fresh) {
    cache.get(fresh, [&] { return fresh; });
    cache.evict(fresh + "-absent");
  };
  features_["sessions"].use = [sessions = app_.sessions()](const std::string& fresh) {
    auto visit = sessions.create();
    visit.set("cart", fresh);
    sessions.rotate(visit, fresh);
  };
  features_["revocations"].use = [list = app_.revocations("soak")](const std::string& fresh) {
    const auto expiry = std::chrono::system_clock::now() + short_life;
    list.revoke(fresh, std::chrono::time_point_cast<mailroom::timestamp::duration>(expiry));
  };
  features_["limits"].use = [limiter = app_.rate_limiter("soak", {.rate = "5/20s"})](
                                const std::string& fresh) { limiter.check(fresh); };
  // A quota's counters last for days, so its key stays the same.
  features_["quotas"].use = [quota =
                                 app_.quota("soak", {.limit = 1'000'000'000})](const std::string&) {
    if (auto part = quota.reserve("all"))
      part.commit();
  };
  features_["locks"].use = [this](const std::string& fresh) {
    if (!app_.lock(fresh).try_acquire())
      throw std::runtime_error{"a new lock was held"};
  };
  features_["mirrors"] = {2, [mirror = app_.mirror<std::string>("soak")](const std::string& fresh) {
                            mirror.update([&](const auto&) { return fresh; });
                          }};
  app_.events().subscribe("news", ignore_text);
  features_["events"].use = [this](const std::string& fresh) {
    app_.events().publish("news", fresh);
  };
  app_.schedule("tick", {.every = 2s}, [] {});
}

void feature_rounds::add_comings_and_goings() {
  features_["groups"] = {2, [this](const std::string& fresh) {
                           const auto visitor = app_.listen(
                               "visited", {.group = fresh, .concurrency = 3}, ignore_text);
                           app_.send("visited", fresh);
                           visitor.pause();
                           visitor.resume();
                           visitor.stop();
                           app_.forget("visited", fresh);
                         }};
  app_.listen("visited", ignore_text);
  features_["watchers"] = {2, [this](const std::string& fresh) {
                             const auto watcher =
                                 app_.listen("visited", {.watch = true}, ignore_text);
                             app_.send("visited", fresh);
                             watcher.stop();
                           }};
  features_["subscribers"] = {
      2, [this](const std::string& fresh) { app_.events().subscribe(fresh, ignore_text).stop(); }};
  features_["schedules"] = {
      2, [this](const std::string&) { app_.schedule("passing", {.every = 1s}, [] {}).stop(); }};
  features_["apps"] = {5, [this](const std::string& fresh) {
                         mailroom::app{app_.settings()}.request<void>("echo", fresh);
                       }};
}

} // namespace bench
