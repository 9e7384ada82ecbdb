#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/health.hpp>
#include <mailroom/listener.hpp>
#include <mailroom/status.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

class app;

namespace detail {
class runtime;
}

/// How long a listener's handler calls took.
struct handler_times {
  static constexpr std::array<std::int64_t, 12> bounds_us{
      100,     1'000,   5'000,     10'000,    25'000,     50'000,
      100'000, 250'000, 1'000'000, 5'000'000, 30'000'000, 300'000'000};

  /// Those that took at most each bound and more than the one before, and then the rest.
  std::array<std::int64_t, bounds_us.size() + 1> calls{};
  std::chrono::nanoseconds total{};
};

// Counts run from the start of their app, and never fall.

/// All of one app's listeners in one group.
struct listener_report {
  std::string destination;
  std::string group;
  int concurrency = 0; // 0 once they have all stopped.
  bool paused = false;
  std::int64_t running = 0; // Messages in a handler, or deferred.
  listener_stats stats{};
  handler_times times{};
};

struct sender_report {
  std::string destination;
  std::int64_t sent = 0; // That the broker confirmed.
  std::int64_t failed = 0;
};

struct schedule_report {
  std::string name;
  std::string timing; // As a person would read it: `0 0 2 * * * Europe/Zurich`, `every 5s`.
  bool running = false;
  std::optional<timestamp> last{};
  std::optional<timestamp> next{};
  std::string last_error{}; // Empty if the last run here ended well.
};

enum class app_phase { starting, running, draining };

struct instance_report {
  std::string id;
  std::string application;
  std::string host;
  std::int64_t pid = 0;
  std::string version;
  app_phase phase = app_phase::starting;
  timestamp started{};
  timestamp reported{};
  mailroom::health health{};
  std::vector<listener_report> listeners{};
  std::vector<sender_report> senders{};
  std::vector<schedule_report> schedules{};
  unsent_status unsent{};
};

struct paused_group {
  std::string destination;
  std::string group;
  timestamp since{};
};

/// Every running app that shares this one's broker. Any thread may use it.
class fleet {
public:
  explicit fleet(app& member);

  /// This app, now. It waits for no server, so `unsent` is as last seen.
  instance_report self() const;
  /// This app, and the last report of each other one that is alive, in order of id. Others report
  /// every few seconds while someone asks, so a first call may know only some.
  std::vector<instance_report> instances() const;

  /// The group's listeners start no more handlers, in every instance and in those started later,
  /// until `resume`. Each returns once the order is durable.
  void pause(std::string_view destination, std::string_view group) const;
  void resume(std::string_view destination, std::string_view group) const;
  std::vector<paused_group> paused() const;

private:
  std::shared_ptr<detail::runtime> runtime_;
};

} // namespace mailroom
