#pragma once

#include "directory.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/supervisor.hpp>

#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace mailroom::detail {

/// How long a killed child has before it is left behind.
inline constexpr duration kill_grace{200};

inline constexpr std::string_view root_path = "root";

enum class phase { idle, running, asked_to_stop, killed };

/// How far a supervisor has got with starting its children.
enum class progress {
  starting,
  held_up, // It is stopping children, or the next in order is waiting out a backoff.
  complete,
};

struct node;
using node_ptr = std::shared_ptr<node>;

/// All that a supervisor knows of one child. It is kept outside the supervisor's actor, so that
/// nothing is lost when that is killed.
struct node {
  child_spec spec;
  std::shared_ptr<detail::place> place;
  node* parent = nullptr; // Null for the root, and once retired.

  detail::phase phase = phase::idle;
  caf::actor actor;
  std::optional<caf::error> exit_reason; // Of a life whose end the supervisor has yet to handle.
  instant started_at;
  instant stop_by;
  instant start_at;
  int failures = 0;
  std::optional<std::string> restart_for; // Set while it must stop, to follow a sibling.

  bool removed = false;
  std::promise<void> retirement;
  std::shared_future<void> retired = retirement.get_future().share();

  // Only for a supervisor.
  std::vector<node_ptr> children;
  detail::progress progress = progress::starting;

  const std::string& path() const { return place->path(); }
  bool is_supervisor() const { return spec.subtree != nullptr; }
  bool has_busy_child() const;
};

/// The nodes of one tree. Hold `mutex` to use it or them, but never while users' code runs, which
/// includes dropping the last hold on a node.
struct hierarchy : std::enable_shared_from_this<hierarchy> {
  explicit hierarchy(caf::actor_system& system) : system{system} {}

  /// Records a child and its subtree, without starting them. A null parent makes the root.
  node_ptr adopt(node* parent, const child_spec& spec);
  /// Null if there is none. An empty path names the root.
  node_ptr lookup(std::string_view path) const;
  /// Has the supervisor at `parent` start a last child, and returns that supervisor.
  node_ptr add(std::string_view parent, const child_spec& spec);
  /// Has a child stopped for good, and returns it. Null if there is no such child.
  node_ptr remove(std::string_view parent, std::string_view id);
  /// Forgets an idle child and its subtree. The caller must hold on to the child.
  void retire(node& child);
  /// Begins a life of the child, releasing the lock meanwhile. False if nothing was spawned.
  bool launch(const node_ptr& child, std::unique_lock<std::mutex>& lock);
  /// Counts the child's life as ended, though its actor has not.
  void leave_behind(node& child);

  caf::actor_system& system;
  const std::shared_ptr<detail::directory> directory = std::make_shared<detail::directory>();
  std::function<void(const std::string&)> on_failure;

  std::mutex mutex;
  std::condition_variable changed; // A supervisor's progress, or `finished`.
  std::unordered_map<std::string, node_ptr> nodes;
  std::vector<caf::actor> stuck;
  std::optional<instant> stop_by; // Set once the owner has asked the tree to stop.
  bool finished = false;          // The root has ended.
  bool abandoned = false;         // The owner is gone, so start functions may dangle.

private:
  node_ptr build(node* parent, const child_spec& spec, std::vector<node_ptr>& built);
  void follow(const node_ptr& child, caf::actor actor, std::unique_lock<std::mutex>& lock);
  void life_ended(const node_ptr& child, caf::actor_id id, const caf::error& reason);
  void root_ended(node& root, const caf::error& reason, std::unique_lock<std::mutex>& lock);
};

std::string child_path(const node& parent, std::string_view id);

} // namespace mailroom::detail
