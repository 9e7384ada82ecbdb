#include <mailroom/testing.hpp>

#include "alarm.hpp"
#include "messaging/compression.hpp"
#include "runtime.hpp"

#include <mailroom/backend.hpp>

#include <fmt/format.h>

#include <filesystem>

namespace mailroom::testing {
namespace {

/// More than the messages between actors that lie between two changes at the broker.
constexpr int quiet_rounds = 12;

class still_clock {
public:
  explicit still_clock(timestamp start) {
    auto running = timestamp::min();
    if (start == running || !detail::still_time.compare_exchange_strong(running, start))
      throw usage_error{"a process has one testing::harness at a time; destroy the other first"};
  }
  ~still_clock() { detail::still_time = timestamp::min(); }
  still_clock(const still_clock&) = delete;
  still_clock& operator=(const still_clock&) = delete;
};

class scratch_folder {
public:
  scratch_folder() {
    std::filesystem::create_directory(path);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }
  ~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;

  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     fmt::format("mailroom-{}", detail::id_source{}.next());
};

settings private_settings(const std::vector<settings::assignment>& changes,
                          const std::filesystem::path& folder) {
  // No jump of the clock is to end a lease, or to drop what a test may yet ask about.
  settings::sources from{.flags = {{"mailroom.messaging.lease", "30000d"},
                                   {"mailroom.messaging.retention.time", "30000d"},
                                   {"mailroom.messaging.retention.max-messages", "2000000000"},
                                   {"mailroom.messaging.retention.max-size", "1024GiB"},
                                   {"mailroom.messaging.spool", ""},
                                   {"mailroom.cluster.replicas", "1"},
                                   {"mailroom.kv.url", "memory:"},
                                   {"mailroom.db.url", "sqlite:" + (folder / "test.db").string()}}};
  from.flags.insert(from.flags.end(), changes.begin(), changes.end());
  from.flags.emplace_back("mailroom.messaging.url", "memory:" + folder.filename().string());
  return settings::load(from);
}

/// An HTTP server takes its mail seldom, and waits for the outside.
bool takes_part(std::string_view path) {
  return !path.starts_with("state") && !path.starts_with("actors/http:");
}

} // namespace

struct harness::parts {
  parts(const std::vector<settings::assignment>& changes, timestamp start)
      : clock{start}, app{private_settings(changes, folder.path)} {}

  detail::runtime& runtime() const { return *app.runtime_; }

  /// Changes whenever a message moves.
  std::vector<std::int64_t> figures() const {
    std::vector<std::int64_t> all{runtime().messages_settled()};
    for (const auto& destination : broker->inspect({})) {
      all.push_back(*destination.kept);
      for (const auto& group : destination.groups)
        all.insert(all.end(), {*group.ready, *group.in_flight, *group.waiting});
    }
    return all;
  }

  /// Returns when every actor has got through the mail that it has now.
  void pass_round(instant deadline) const {
    auto& tree = runtime().tree();
    for (const auto& each : tree.health().components)
      if (takes_part(each.path) &&
          !detail::await_mailbox(tree.system(), tree.find(each.path).current(), deadline))
        throw error{fmt::format("the app is not idle after mailroom.shutdown.timeout: {} is busy",
                                each.path)};
  }

  bool has_work_outside_broker() {
    const auto outbox = app.unsent().outbox;
    return runtime().state.schedules.is_busy() || (outbox && outbox->depth > 0);
  }

  void move_clock(timestamp to) const {
    detail::still_time = to;
    runtime().state.schedules.clock_moved();
    // For those that wait for room in a rate.
    for (const auto& each : runtime().tree().health().components)
      if (each.path.starts_with("listeners/") && each.path.find("/worker-") != std::string::npos)
        detail::post(runtime().tree().find(each.path).current(), detail::nudge{});
  }

  still_clock clock;
  scratch_folder folder;
  mailroom::app app;
  std::unique_ptr<transports::transport> transport = transports::open(app.settings());
  std::unique_ptr<transports::connection> broker = transport->connect(instant::max(), {});
  bool started = false;
};

harness::harness(const std::vector<settings::assignment>& changes, timestamp start)
    : parts_{std::make_unique<parts>(changes, start)} {}

harness::~harness() = default;

app& harness::app() {
  return parts_->app;
}

std::size_t harness::max_depth() const {
  return parts_->runtime().checks.json_depth();
}

void harness::run_until_idle() {
  if (!std::exchange(parts_->started, true) && !parts_->runtime().stop_requested())
    app().start();
  const auto deadline = steady_now() + app().settings().time("mailroom.shutdown.timeout");
  std::vector<std::int64_t> before;
  for (int quiet = 0; quiet < quiet_rounds;) {
    if (steady_now() > deadline)
      throw error{"the app is not idle after mailroom.shutdown.timeout; look for handlers that "
                  "send to each other, or retry with no wait, for ever"};
    const bool was_busy = quiet % (quiet_rounds - 1) == 0 && parts_->has_work_outside_broker();
    parts_->broker->maintain();
    parts_->pass_round(deadline);
    auto after = parts_->figures();
    quiet = after == before && !was_busy ? quiet + 1 : 0;
    before = std::move(after);
  }
}

void harness::advance(duration by) {
  if (by < duration::zero() || !detail::is_sound(by))
    throw usage_error{"the clock advances by zero to a century"};
  const auto target = now() + by;
  for (run_until_idle(); now() < target; run_until_idle()) {
    auto next = std::min(target, parts_->runtime().state.schedules.next_firing().value_or(target));
    if (const auto due = parts_->broker->maintain().next_due)
      next = std::min(next, now() + *due);
    parts_->move_clock(std::max(next, now() + duration{1}));
  }
}

std::vector<message> harness::messages(std::string_view destination) {
  run_until_idle();
  const auto& rules = parts_->runtime().checks;
  const auto name = rules.destination(destination);
  std::vector<message> all;
  for (auto page = parts_->broker->browse(name, 0); !page.messages.empty();
       page = parts_->broker->browse(name, page.messages.back().position + 1))
    for (const auto& [position, body] : page.messages)
      all.push_back(detail::is_compressed(body) ? detail::decompress(body, rules.payload_size())
                                                : body);
  return all;
}

} // namespace mailroom::testing
