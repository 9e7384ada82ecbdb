#pragma once

#include <mailroom/supervisor.hpp>

#include <catch2/catch.hpp>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

namespace mailroom::test {

/// Code for an actor to run.
struct errand {
  std::function<void(caf::event_based_actor*)> run;
};

} // namespace mailroom::test

MAILROOM_ACTOR_MESSAGE(mailroom::test::errand)

namespace mailroom::test {

using namespace std::chrono_literals;
using events = std::vector<std::string>;

inline constexpr auto long_enough = 20s;
inline constexpr backoff at_once{.first = 0ms};
inline constexpr backoff an_hour{.first = 1h, .most = 1h};

/// Stays shut until opened. Copies share one state.
class gate {
public:
  void open() const { promise_->set_value(); }
  void wait() const { opened_.wait(); }
  bool opens() const { return opened_.wait_for(long_enough) == std::future_status::ready; }

private:
  std::shared_ptr<std::promise<void>> promise_ = std::make_shared<std::promise<void>>();
  std::shared_future<void> opened_ = promise_->get_future();
};

inline caf::behavior run_errands(caf::event_based_actor* self) {
  return {[self](const errand& job) { job.run(self); }};
}

/// Makes children that note `+id` when they are spawned, and `-id` when they obey a stop.
class stage {
public:
  child_spec child(const std::string& id, restart policy = restart::always) const {
    const auto body = [notes = *this, id](caf::event_based_actor* self) {
      detail::on_stop_request(self, [notes, id, self](const caf::exit_msg& request) {
        notes.note('-' + id);
        self->quit(request.reason);
      });
      return run_errands(self);
    };
    return {.id = id,
            .start =
                [notes = *this, id, body](const child_context& context) {
                  notes.note('+' + id);
                  return context.spawn<caf::detached>(body);
                },
            .restart = policy};
  }

  void note(std::string event) const {
    const std::lock_guard lock{journal_->mutex};
    journal_->noted.push_back(std::move(event));
    journal_->grew.notify_all();
  }

  /// Waits for at least `count` events, and takes all there are.
  events take(std::size_t count = 0) const {
    std::unique_lock lock{journal_->mutex};
    journal_->grew.wait_for(lock, long_enough, [&] { return journal_->noted.size() >= count; });
    return std::exchange(journal_->noted, {});
  }

  void expect(const events& next) const { REQUIRE(take(next.size()) == next); }

private:
  struct journal {
    std::mutex mutex;
    std::condition_variable grew;
    events noted;
  };
  std::shared_ptr<journal> journal_ = std::make_shared<journal>();
};

inline void tell(const supervision_tree& tree, const std::string& path,
                 std::function<void(caf::event_based_actor*)> job) {
  const auto actor = tree.find(path).current();
  REQUIRE(actor);
  detail::post(actor, errand{std::move(job)});
}

inline void crash(const supervision_tree& tree, const std::string& path) {
  tell(tree, path, [](auto*) { throw std::runtime_error{"boom"}; });
}

inline void kill(const supervision_tree& tree, const std::string& path) {
  detail::request_stop(tree.find(path).current(), caf::exit_reason::kill);
}

/// Keeps the child in a blocking call until the gate it returns is opened.
inline gate block(const supervision_tree& tree, const std::string& path) {
  const gate entered;
  gate release;
  tell(tree, path, [entered, release](auto*) {
    entered.open();
    release.wait();
  });
  REQUIRE(entered.opens());
  return release;
}

inline std::optional<component> status(const supervision_tree& tree, const std::string& path) {
  for (auto& each : tree.health().components)
    if (each.path == path)
      return each;
  return std::nullopt;
}

/// For health(), which has no signal to wait on.
template <class Condition>
bool eventually(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + long_enough;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline)
      return false;
    std::this_thread::yield();
  }
  return true;
}

inline bool reaches(const supervision_tree& tree, const std::string& path, condition state) {
  return eventually([&] {
    const auto found = status(tree, path);
    return found && found->state == state;
  });
}

inline bool is_ready(const std::shared_future<void>& future, duration within = long_enough) {
  return future.wait_for(within) == std::future_status::ready;
}

} // namespace mailroom::test
