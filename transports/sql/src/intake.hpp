#pragma once

// Gives slices to the messages that cannot simply be leased in the order of the log.

#include "group.hpp"

namespace mailroom::sql {

/// For an unordered listener: takes in delayed, prioritised and replayed messages, ahead of the
/// backlog. False if more remain than one step takes.
bool take_in_specials(locked_group& group);

enum class adoption { complete, more, held_by_others };

/// For an ordered listener: puts what unordered ones left into the chains of its keys.
adoption adopt_unordered(locked_group& group);

/// For an ordered listener: puts the next stretch of the log into the chains of its keys.
void take_in_ordered(locked_group& group);

/// Puts sound slices in the place of the damaged ones that were met. Where a row no longer tells
/// which messages it held, the group owes all that it could have. False if there were none.
bool mend_slices(locked_group& group);

} // namespace mailroom::sql
