#pragma once

#include <mailroom/health.hpp>

#include <caf/actor.hpp>
#include <caf/actor_addr.hpp>

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace mailroom::detail {

class directory;

/// What any thread may know of one path. Its handle is weak, so it may outlive the actor system.
class place {
public:
  place(std::shared_ptr<directory> directory, std::string path);
  ~place();

  const std::string& path() const { return path_; }
  caf::actor current() const;
  /// Empty before the first life and after `forget`.
  std::optional<component> status() const;
  void report(condition state, std::string cause);

  /// Begins a life with the actor that `spawn` returns. `spawn` must not throw.
  caf::actor fill(const std::function<caf::actor()>& spawn);
  void vacate();
  /// The cause stays on show through the next life, whenever that has none of its own.
  void await_restart(std::string cause);
  void forget();

private:
  const std::shared_ptr<directory> directory_;
  const std::string path_;

  mutable std::mutex mutex_;
  mutable std::condition_variable spawned_;
  bool spawning_ = false;
  caf::actor_addr holder_;
  int lives_ = 0;
  condition state_ = condition::up;
  std::string cause_;
  std::string restart_cause_;
};

/// Gives all who name a path the same place, for as long as one of them holds it.
class directory : public std::enable_shared_from_this<directory> {
public:
  std::shared_ptr<place> at(const std::string& path);
  mailroom::health health() const;

private:
  friend place;
  void prune(const std::string& path);

  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<place>> places_;
};

} // namespace mailroom::detail
