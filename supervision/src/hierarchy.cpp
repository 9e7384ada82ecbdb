#include "hierarchy.hpp"

#include "supervisor_actor.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <algorithm>

namespace mailroom::detail {
namespace {

void show_stopped(const node& supervisor) {
  for (const auto& child : supervisor.children) {
    child->place->report(condition::down, "stopped");
    show_stopped(*child);
  }
}

} // namespace

bool node::has_busy_child() const {
  return std::any_of(children.begin(), children.end(),
                     [](const node_ptr& child) { return child->phase != phase::idle; });
}

std::string child_path(const node& parent, std::string_view id) {
  return (parent.path() == root_path ? "" : parent.path() + '/').append(id);
}

node_ptr hierarchy::adopt(node* parent, const child_spec& spec) {
  std::vector<node_ptr> built;
  try {
    auto child = build(parent, spec, built);
    if (parent)
      parent->children.push_back(child);
    return child;
  } catch (...) {
    for (const auto& each : built)
      nodes.erase(each->path());
    throw;
  }
}

node_ptr hierarchy::build(node* parent, const child_spec& spec, std::vector<node_ptr>& built) {
  if (spec.id.empty())
    throw usage_error{"a child of supervisor '" + parent->path() + "' has no id; give it one"};
  const auto path = parent ? child_path(*parent, spec.id) : spec.id;
  if (!spec.start && !spec.subtree)
    throw usage_error{"child '" + path + "' has no start function; give it one"};
  if (const auto other = nodes.find(path); other != nodes.end())
    throw usage_error{
        "the id '" + path + "' is in use; " +
        (other->second->removed ? "wait until its last holder has stopped" : "choose another")};

  auto made = built.emplace_back(std::make_shared<node>());
  made->spec = spec;
  made->spec.stop_within = std::clamp<duration>(spec.stop_within, duration::zero(), unlimited);
  made->place = directory->at(path);
  made->parent = parent;
  nodes.emplace(path, made);
  if (spec.subtree)
    for (const auto& child : spec.subtree->children)
      made->children.push_back(build(made.get(), child, built));
  return made;
}

node_ptr hierarchy::lookup(std::string_view path) const {
  const auto found = nodes.find(std::string{path.empty() ? root_path : path});
  return found == nodes.end() ? nullptr : found->second;
}

node_ptr hierarchy::add(std::string_view parent, const child_spec& spec) {
  if (stop_by || finished)
    throw usage_error{"cannot add '" + spec.id + "' to a tree that has stopped; add it earlier"};
  auto owner = lookup(parent);
  if (!owner || !owner->is_supervisor())
    throw usage_error{"cannot add '" + spec.id + "': there is no supervisor at '" +
                      std::string{parent} + "'; name one, or none for the root"};
  adopt(owner.get(), spec);
  owner->progress = progress::starting;
  wake(*owner);
  return owner;
}

node_ptr hierarchy::remove(std::string_view parent, std::string_view id) {
  const auto owner = lookup(parent);
  auto child = owner ? lookup(child_path(*owner, id)) : nullptr;
  if (!child || child->parent != owner.get())
    return nullptr;
  child->removed = true;
  if (child->phase == phase::idle)
    retire(*child);
  wake(*owner);
  return child;
}

void hierarchy::retire(node& child) {
  std::erase_if(child.parent->children, [&](const node_ptr& each) { return each.get() == &child; });
  const auto forget = [this](auto& recurse, node& gone) -> void {
    for (const auto& below : gone.children)
      recurse(recurse, *below);
    gone.parent = nullptr;
    gone.removed = true;
    gone.place->forget();
    nodes.erase(gone.path());
    gone.retirement.set_value();
  };
  forget(forget, child);
  changed.notify_all();
}

bool hierarchy::launch(const node_ptr& child, std::unique_lock<std::mutex>& lock) {
  child->phase = phase::running;
  child->started_at = steady_now();
  // A supervisor starts all its children in order, whatever waits its last life had set.
  for (const auto& below : child->children)
    below->start_at = {};
  lock.unlock();
  caf::error thrown;
  auto actor = child->place->fill([&] {
    try {
      return child->is_supervisor() ? spawn_supervisor(shared_from_this(), child, std::nullopt)
                                    : child->spec.start({system, {directory, child->path()}});
    } catch (...) {
      thrown = current_failure();
      return caf::actor{};
    }
  });
  lock.lock();
  if (!actor) {
    child->exit_reason = thrown ? thrown : failure("its start function returned no actor");
    return false;
  }
  follow(child, std::move(actor), lock);
  return true;
}

// A monitor would die with the supervisor that set it, so the end is written to the node.
void hierarchy::follow(const node_ptr& child, caf::actor actor,
                       std::unique_lock<std::mutex>& lock) {
  child->actor = actor;
  if (child->is_supervisor())
    wake(*child);
  // The functor runs at once if the actor has already ended.
  lock.unlock();
  actor->attach_functor([tree = shared_from_this(), child, id = actor.id()](
                            const caf::error& reason) { tree->life_ended(child, id, reason); });
  actor = nullptr; // The last handle runs the actor's destructor.
  lock.lock();
}

void hierarchy::leave_behind(node& child) {
  stuck.push_back(std::exchange(child.actor, nullptr));
  child.place->vacate();
  child.exit_reason = failure("stuck");
}

void hierarchy::life_ended(const node_ptr& child, caf::actor_id id, const caf::error& reason) {
  std::unique_lock lock{mutex};
  if (std::erase_if(stuck, [id](const caf::actor& each) { return each.id() == id; }) > 0)
    return;
  child->actor = nullptr;
  child->place->vacate();
  if (child->has_busy_child()) {
    // A killed supervisor. Its life lasts until a stand-in has stopped its children.
    child->place->report(condition::restarting, describe(reason));
    follow(child, spawn_supervisor(shared_from_this(), child, reason), lock);
  } else if (child->parent) {
    child->progress = progress::starting;
    child->exit_reason = reason;
    wake(*child->parent);
  } else {
    root_ended(*child, reason, lock);
  }
}

void hierarchy::root_ended(node& root, const caf::error& reason,
                           std::unique_lock<std::mutex>& lock) {
  show_stopped(root);
  if (!stop_by) {
    const auto cause = describe(reason);
    root.place->report(condition::failed, cause);
    lock.unlock();
    log::error("supervision has ended: " + cause);
    try {
      if (on_failure)
        on_failure(cause);
    } catch (...) {
      log::error("on_failure threw: " + describe(current_failure()));
    }
    lock.lock();
  }
  finished = true;
  changed.notify_all();
}

} // namespace mailroom::detail
