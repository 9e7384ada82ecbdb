#pragma once

// A sender that finds no queue makes the plain one. If named groups then come before any plain
// reader, its messages pass to them and it is deleted. The catalog records the heirs first, so
// whoever next declares a group of that destination finishes what was cut short.

#include "transport/catalog.hpp"
#include "transport/layout.hpp"

namespace mailroom::amqp {

/// Whether mailroom made the plain queue, and no setting names it.
bool is_ours(const catalog& known, const place& at);

void end_plain_queue(client& broker, catalog& known, const place& at);

/// Adds the new groups as heirs, if there is anything for them. Dead letters, and what a plain
/// reader that comes with them is to read, stay in the plain queue as well.
void name_heirs(client& broker, catalog& known, const place& at,
                const std::set<std::string>& new_groups, bool with_plain_reader);

/// Makes the heirs' queues, fills them and binds them.
void hand_over(client& broker, catalog& known, const place& at);

} // namespace mailroom::amqp
