#include "directory.hpp"

#include <mailroom/supervisor.hpp>

#include <algorithm>

namespace mailroom::detail {
namespace {

// A start function waits for no spawn: it might be its own, or one that is waiting for it.
thread_local bool inside_start_function = false;

} // namespace

place::place(std::shared_ptr<directory> directory, std::string path)
    : directory_{std::move(directory)}, path_{std::move(path)} {}

place::~place() {
  directory_->prune(path_);
}

caf::actor place::current() const {
  std::unique_lock lock{mutex_};
  spawned_.wait(lock, [this] { return !spawning_ || inside_start_function; });
  return caf::actor_cast<caf::actor>(holder_);
}

std::optional<component> place::status() const {
  const std::lock_guard lock{mutex_};
  if (lives_ == 0)
    return std::nullopt;
  return component{.path = path_,
                   .state = state_,
                   .cause = cause_.empty() ? restart_cause_ : cause_,
                   .restarts = lives_ - 1};
}

void place::report(condition state, std::string cause) {
  const std::lock_guard lock{mutex_};
  state_ = state;
  cause_ = std::move(cause);
}

caf::actor place::fill(const std::function<caf::actor()>& spawn) {
  std::unique_lock lock{mutex_};
  // Before the spawn, so that the child's own first report stands.
  state_ = condition::up;
  cause_.clear();
  ++lives_;
  spawning_ = true;
  lock.unlock();

  inside_start_function = true;
  auto actor = spawn();
  inside_start_function = false;

  lock.lock();
  holder_ = actor.address();
  spawning_ = false;
  spawned_.notify_all();
  return actor;
}

void place::vacate() {
  const std::lock_guard lock{mutex_};
  holder_ = nullptr;
}

void place::await_restart(std::string cause) {
  const std::lock_guard lock{mutex_};
  state_ = condition::restarting;
  cause_.clear();
  restart_cause_ = std::move(cause);
}

void place::forget() {
  const std::lock_guard lock{mutex_};
  lives_ = 0;
  restart_cause_.clear();
}

std::shared_ptr<place> directory::at(const std::string& path) {
  const std::lock_guard lock{mutex_};
  auto& entry = places_[path];
  auto found = entry.lock();
  if (!found)
    entry = found = std::make_shared<place>(shared_from_this(), path);
  return found;
}

health directory::health() const {
  // Declared before the lock, which the last holder of a place takes to prune it.
  std::vector<std::shared_ptr<place>> held;
  const std::lock_guard lock{mutex_};
  mailroom::health result;
  for (const auto& [path, entry] : places_)
    if (const auto& found = held.emplace_back(entry.lock()))
      if (auto status = found->status())
        result.components.push_back(std::move(*status));
  return result;
}

void directory::prune(const std::string& path) {
  const std::lock_guard lock{mutex_};
  if (const auto entry = places_.find(path); entry != places_.end() && entry->second.expired())
    places_.erase(entry);
}

} // namespace mailroom::detail

namespace mailroom {

child_ref::child_ref(const std::shared_ptr<detail::directory>& directory, std::string path)
    : place_{directory->at(path)}, path_{std::move(path)} {}

caf::actor child_ref::current() const {
  return place_ ? place_->current() : caf::actor{};
}

void child_ref::report(condition state, std::string cause) const {
  if (place_)
    place_->report(state, std::move(cause));
}

bool health::up() const {
  return std::all_of(components.begin(), components.end(),
                     [](const component& each) { return each.state == condition::up; });
}

} // namespace mailroom
