#pragma once

#include <mailroom/backoff.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/health.hpp>

#include <caf/actor.hpp>
#include <caf/fwd.hpp>

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

namespace detail {
class directory;
}

/// A child's place in the tree, which outlives each of its lives. Any thread may use it.
class child_ref {
public:
  child_ref() = default;
  child_ref(std::shared_ptr<detail::directory> directory, std::string path);

  const std::string& path() const { return path_; }
  /// The actor that holds the place now, or an empty handle.
  caf::actor current() const;
  /// Tells health() that the child is up, or why it is not.
  void report(condition state, std::string cause = {}) const;

private:
  std::shared_ptr<detail::directory> directory_;
  std::string path_;
};

struct child_context {
  caf::actor_system& system;
  child_ref place;
};

enum class strategy { one_for_one, all_for_one, rest_for_one };

enum class restart { always, on_failure, never };

struct restart_budget {
  int restarts = 10;
  duration within{10'000};
};

struct child_spec {
  std::string id;
  /// Spawns the actor. A throw counts as a failure of the child.
  std::function<caf::actor(const child_context&)> start;
  /// How long the child may take over `exit_reason::user_shutdown` before it is killed.
  duration stop_within{5000};
  mailroom::restart restart = restart::always;
};

struct supervisor_spec {
  mailroom::strategy strategy = strategy::one_for_one;
  restart_budget budget{};
  mailroom::backoff backoff{};
  std::vector<child_spec> children{};
};

/// A child that is itself a supervisor.
child_spec supervisor(std::string id, supervisor_spec spec);

/// An actor system and the supervisor at its root. Any thread may use it, but no scheduled actor
/// may wait on it.
class supervision_tree {
public:
  /// Returns once every child has been spawned. `on_failure` hears why the root gave up.
  explicit supervision_tree(supervisor_spec root,
                            std::function<void(const std::string&)> on_failure = {});
  ~supervision_tree();
  supervision_tree(const supervision_tree&) = delete;
  supervision_tree& operator=(const supervision_tree&) = delete;

  caf::actor_system& system();
  /// The place need not be filled yet.
  child_ref find(std::string path) const;
  mailroom::health health() const;

  /// Starts a last child under the supervisor at `parent` (empty for the root), which keeps it
  /// through its own restarts. Throws usage_error for an unknown parent or an id in use.
  void add(std::string_view parent, child_spec child);
  /// Stops a child for good. The future is ready when it has ended or been given up on.
  std::shared_future<void> remove(std::string_view parent, std::string_view id);

  /// Stops the children in reverse. False if one was stuck and had to be left behind.
  bool stop();

private:
  struct parts;
  std::unique_ptr<parts> parts_;
};

} // namespace mailroom
