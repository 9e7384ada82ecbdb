#pragma once

#include "fleet/quiet_link.hpp"
#include "operations/answer_desk.hpp"
#include "operations/letter_jobs.hpp"

namespace mailroom::detail {

/// The actor that walks through dead letters for the console. Its walks take a page each in turn,
/// so a long one holds up no other. Any thread may use it, and none waits for the broker.
class letter_walker {
public:
  enum class action { none, replay, purge };

  /// `on_change` hears that a replay or a purge has ended.
  letter_walker(runtime& owner, const answer_desk& desk, std::function<void()> on_change);

  void start();

  /// Answers with what the job has found, after a moment at most. Those who give the same `key`
  /// share one walk, which ends once nobody has asked for a while. The letter `named` is looked
  /// for where a listing saw it.
  errand read(std::string origin, std::string key, std::unique_ptr<letter_reading> job,
              std::optional<letter_name> named = {});

  /// Returns the task's number. Throws overloaded.
  std::int64_t begin_task(action what, const std::string& origin, letter_query query);
  http_response task(std::int64_t number);
  http_response cancel(std::int64_t number);

private:
  struct walk {
    std::string origin;
    std::shared_ptr<letter_job> job;
    std::int64_t from = 0;
    action what = action::none;
    std::string key{};       // Of a reading.
    std::int64_t number = 0; // Of a task.

    instant began = steady_now();
    instant asked = began;
    std::optional<instant> ended{};
    bool is_told = false; // Someone has had its last answer.
    bool is_cancelled = false;
    std::size_t removed = 0;
    std::exception_ptr failure{};
  };
  using walk_ptr = std::shared_ptr<walk>;

  /// The actor's side of a walk.
  struct pass {
    walk_ptr shared;
    std::unique_ptr<dead_letter_walk> letters{};
  };

  // Under the mutex.
  walk_ptr add(walk added);
  std::int64_t earliest_position(const std::string& origin, const letter_name& name) const;
  void drop_readings(const std::function<bool(const walk&)>& unwanted);
  walk_ptr find_task(std::int64_t number) const;

  dead_letter_walk::caller new_caller();
  instant step();
  /// False once it is over.
  bool take_page(pass& going);
  void finish(std::list<pass>::iterator going, const std::exception_ptr& failure);

  runtime& owner_;
  const answer_desk& desk_;
  const std::function<void()> on_change_;
  /// In a queue, a walk hides what it has met, and positions last only as long as the walk.
  const bool is_log_;
  chore actor_;

  std::mutex mutex_;
  std::list<walk_ptr> readings_; // The one last asked for comes last.
  std::list<walk_ptr> tasks_;
  std::vector<walk_ptr> added_;
  std::int64_t last_task_;

  // The actor's own.
  quiet_link<transports::connection> broker_;
  int connections_ = 0; // How many it has opened.
  std::list<pass> passes_;
  instant used_at_{};
};

} // namespace mailroom::detail
