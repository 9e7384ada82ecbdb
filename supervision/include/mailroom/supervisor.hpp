#pragma once

#include <mailroom/backoff.hpp>
#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/health.hpp>

#include <caf/actor.hpp>
#include <caf/fwd.hpp>

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

namespace detail {
class directory;
class place;
} // namespace detail

/// A child's place in the tree, which outlives each of its lives. Any thread may use it.
class child_ref {
public:
  child_ref() = default;
  child_ref(const std::shared_ptr<detail::directory>& directory, std::string path);

  const std::string& path() const { return path_; }
  /// The actor that holds the place now, or an empty handle. It waits out a spawn in progress,
  /// so it is never empty once the actor has begun to run.
  caf::actor current() const;
  /// Tells health() that the child is up, or why it is not.
  void report(condition state, std::string cause = {}) const;

private:
  std::shared_ptr<detail::place> place_;
  std::string path_;
};

struct child_context {
  caf::actor_system& system;
  child_ref place;

  /// As `system.spawn`, but an exception's text becomes the cause in health() and in the log,
  /// where CAF would print it to standard output.
  template <caf::spawn_options Options = caf::no_spawn_options, class Function, class... Args>
  caf::actor spawn(Function function, Args&&... args) const {
    return detail::spawn_keeping_exception_text<Options>(system, std::move(function),
                                                         std::forward<Args>(args)...);
  }
};

enum class strategy { one_for_one, all_for_one, rest_for_one };

/// Any exit reason but `normal` and `user_shutdown` is a failure.
enum class restart { always, on_failure, never };

/// A supervisor that would need more restarts than this stops its children and fails.
struct restart_budget {
  int restarts = 10;
  duration within{10'000};
};

struct supervisor_spec;

struct child_spec {
  std::string id;
  /// Spawns the actor, and must not block. A throw counts as a failure of the child.
  std::function<caf::actor(const child_context&)> start;
  /// How long the child may take over `exit_reason::user_shutdown` before it is killed.
  duration stop_within{5000};
  mailroom::restart restart = restart::always;
  /// Set by `supervisor()`, in place of `start`.
  std::shared_ptr<const supervisor_spec> subtree{};
};

struct supervisor_spec {
  mailroom::strategy strategy = strategy::one_for_one;
  restart_budget budget{};
  /// A child's count of failures starts anew once it has lived for `backoff.most`.
  mailroom::backoff backoff{};
  std::vector<child_spec> children{};
};

/// A child that is itself a supervisor. It may take as long to stop as its children do, whatever
/// its own `stop_within`.
child_spec supervisor(std::string id, supervisor_spec spec);

/// An actor system and the supervisor at its root. Any thread may use it, but no scheduled actor
/// may wait on it.
class supervision_tree {
public:
  /// Returns once every child has been spawned. `on_failure` hears why the root gave up,
  /// on a scheduler thread, after its children have stopped.
  explicit supervision_tree(supervisor_spec root,
                            std::function<void(const std::string&)> on_failure = {});
  /// Stops the tree. The actor system is left behind for as long as a stuck child, an unsupervised
  /// actor or a handle to a detached actor needs it.
  ~supervision_tree();
  supervision_tree(const supervision_tree&) = delete;
  supervision_tree& operator=(const supervision_tree&) = delete;

  caf::actor_system& system();
  /// The place need not be filled yet.
  child_ref find(std::string path) const;
  mailroom::health health() const;

  /// Starts a last child under the supervisor at `parent` (empty for the root), which keeps it
  /// through its own restarts. Returns once it is spawned, or sooner if it must wait for other
  /// children to stop or restart, as the caller may be one of them. Throws usage_error for an
  /// unknown parent, an id in use or a stopped tree.
  void add(std::string_view parent, child_spec child);
  /// Stops a child for good. The future is ready, and the id free, when it has ended or been
  /// given up on; at once if there is no such child.
  std::shared_future<void> remove(std::string_view parent, std::string_view id);

  /// Stops the children in reverse. False if one was stuck and had to be left behind.
  bool stop();

private:
  struct parts;
  std::unique_ptr<parts> parts_;
};

} // namespace mailroom
