#pragma once

// For programs that write actors of their own.

#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/mailroom.hpp>
#include <mailroom/supervisor.hpp>

namespace mailroom {

/// The app's actor system and supervisors.
supervision_tree& tree_of(app& owner);

/// Starts the child now, under the supervisor `actors`. It stops with the app, after the listeners
/// have drained and while sending still works.
child_ref supervise(app& owner, child_spec child);

} // namespace mailroom
