#pragma once

#include "hierarchy.hpp"

namespace mailroom::detail {

/// Spawns the actor that supervises the children of `own` from its first `wake`. Given a reason
/// to quit, it only stops them.
caf::actor spawn_supervisor(std::shared_ptr<hierarchy> tree, node_ptr own,
                            std::optional<caf::error> quit_reason);

/// Has a supervisor look at its children again.
void wake(const node& supervisor);

} // namespace mailroom::detail
