#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <functional>
#include <future>
#include <string>

namespace mailroom {
class supervision_tree;
}

namespace mailroom::detail {

/// A supervised actor on a thread that may block, which takes one step at a time.
struct chore {
  /// Takes another step soon. Any thread may call it, even when the tree is gone.
  std::function<void()> wake;
  /// Ends it, while the tree lasts.
  std::function<std::shared_future<void>()> retire;
};

struct chore_spec {
  std::string parent;
  std::string id;
  duration stop_within;
  /// Runs at once, when woken, and by the time that it last returned.
  std::function<instant()> step;
  bool runs_handlers = false; // Of users, who may stop the app from there.
};

chore start_chore(supervision_tree& tree, const chore_spec& spec);
void add_supervisor(supervision_tree& tree, const std::string& id);
/// Lists a component that is down for good.
void add_fault(supervision_tree& tree, const std::string& parent, const std::string& id,
               const std::string& cause);

} // namespace mailroom::detail
