#pragma once

#include <string>
#include <vector>

namespace mailroom {

enum class condition {
  up,
  restarting,   // Ended, and waiting for its supervisor's backoff.
  down,         // Alive, but what it depends on is unreachable.
  needs_repair, // As `down`, and waiting will not cure it.
  failed,       // A supervisor whose restart budget is spent.
};

/// One supervised actor.
struct component {
  std::string path; // Ids from below the root, joined by '/', such as `connections/sender`.
  condition state = condition::up;
  std::string cause; // Why it is not up, or else why it last restarted.
  int restarts = 0;
};

struct health {
  std::vector<component> components; // In order of path.

  bool up() const;
};

} // namespace mailroom
