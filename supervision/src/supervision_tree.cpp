#include "ending_threads.hpp"
#include "hierarchy.hpp"

#include <caf/actor_system_config.hpp>

#include <algorithm>
#include <thread>

namespace mailroom {
namespace {

using detail::node;
using detail::node_ptr;
using detail::progress;

/// Ample for work that waits on nothing, even on a busy machine.
constexpr duration patience{1000};

struct runtime {
  struct configuration : caf::actor_system_config {
    configuration() {
      detail::configure(*this);
      add_thread_hook<detail::ending_threads>();
    }
  };

  configuration config;
  caf::actor_system system{config};
};

// ~actor_system waits for every actor, and for every handle to a detached one. On a thread of its
// own it may do so for good, and what it holds stays reachable.
void dispose(std::unique_ptr<runtime> doomed, duration wait) {
  detail::release_logger_on_this_thread(doomed->system);
  std::promise<void> gone;
  const auto done = gone.get_future();
  std::thread thread{[doomed = std::move(doomed), gone = std::move(gone)]() mutable {
    detail::drop_delayed_messages(doomed->system);
    doomed.reset();
    gone.set_value();
  }};
  if (done.wait_for(wait) == std::future_status::ready)
    thread.join();
  else
    thread.detach();
}

duration longest_stop(const node& child) {
  if (!child.is_supervisor())
    return child.spec.stop_within + detail::kill_grace;
  duration total{};
  for (const auto& each : child.children)
    total = std::min<duration>(total + longest_stop(*each), unlimited);
  return total;
}

bool is_worth_waiting_for(const node& supervisor) {
  for (const auto* above = &supervisor; above; above = above->parent)
    if (above->removed || above->progress == progress::held_up)
      return false;
  return supervisor.progress == progress::starting;
}

} // namespace

child_spec supervisor(std::string id, supervisor_spec spec) {
  // Longer times would overflow a clock's nanoseconds.
  spec.budget.within = std::min<duration>(spec.budget.within, unlimited);
  spec.backoff.most = std::min<duration>(spec.backoff.most, unlimited);
  return {.id = std::move(id),
          .stop_within = unlimited,
          .subtree = std::make_shared<const supervisor_spec>(std::move(spec))};
}

struct supervision_tree::parts {
  std::unique_ptr<runtime> actors = std::make_unique<runtime>();
  std::shared_ptr<detail::hierarchy> tree = std::make_shared<detail::hierarchy>(actors->system);
  node_ptr root;

  void await_children(const node& supervisor, std::unique_lock<std::mutex>& lock) const {
    tree->changed.wait(lock, [&] { return tree->finished || !is_worth_waiting_for(supervisor); });
  }
};

supervision_tree::supervision_tree(supervisor_spec root,
                                   std::function<void(const std::string&)> on_failure)
    : parts_{std::make_unique<parts>()} {
  auto& tree = *parts_->tree;
  const auto spec = supervisor(std::string{detail::root_path}, std::move(root));
  std::unique_lock lock{tree.mutex};
  tree.on_failure = std::move(on_failure);
  parts_->root = tree.adopt(nullptr, spec);
  tree.launch(parts_->root, lock);
  parts_->await_children(*parts_->root, lock);
  // Another thread may be the one to destroy the tree.
  detail::release_logger_on_this_thread(tree.system);
}

supervision_tree::~supervision_tree() {
  const bool clean = stop();
  {
    const std::lock_guard lock{parts_->tree->mutex};
    parts_->tree->abandoned = true;
  }
  auto actors = std::move(parts_->actors);
  // First, as start functions may hold handles.
  parts_->root.reset();
  parts_->tree.reset();
  dispose(std::move(actors), clean ? patience : duration::zero());
}

caf::actor_system& supervision_tree::system() {
  return parts_->tree->system;
}

child_ref supervision_tree::find(std::string path) const {
  return {parts_->tree->directory, std::move(path)};
}

health supervision_tree::health() const {
  auto result = parts_->tree->directory->health();
  std::erase_if(result.components, [](const component& each) {
    return each.path == detail::root_path && each.state == condition::up;
  });
  return result;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy outlives the lock.
void supervision_tree::add(std::string_view parent, child_spec child) {
  node_ptr owner;
  std::unique_lock lock{parts_->tree->mutex};
  owner = parts_->tree->add(parent, child);
  parts_->await_children(*owner, lock);
}

std::shared_future<void> supervision_tree::remove(std::string_view parent, std::string_view id) {
  node_ptr child;
  const std::lock_guard lock{parts_->tree->mutex};
  child = parts_->tree->remove(parent, id);
  if (child)
    return child->retired;
  std::promise<void> no_such_child;
  no_such_child.set_value();
  return no_such_child.get_future();
}

bool supervision_tree::stop() {
  auto& tree = *parts_->tree;
  std::unique_lock lock{tree.mutex};
  if (!tree.stop_by) {
    // Supervisors keep the deadlines, unless stuck children hold every scheduler thread.
    tree.stop_by = steady_now() + longest_stop(*parts_->root) + patience;
    detail::request_stop(parts_->root->actor, caf::exit_reason::user_shutdown);
  }
  return tree.changed.wait_until(lock, *tree.stop_by, [&] { return tree.finished; }) &&
         tree.stuck.empty();
}

} // namespace mailroom
