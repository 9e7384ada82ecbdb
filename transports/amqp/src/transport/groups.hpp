#pragma once

#include "transport/catalog.hpp"
#include "transport/layout.hpp"

namespace mailroom::amqp {

/// Returns the queue of each group.
std::vector<std::string> declare_groups(client& broker, const layout& names,
                                        std::span<const transports::group_spec> groups);

bool forget_group(client& broker, const layout& names, const std::string& destination,
                  const std::string& group);

/// Empty if the catalog lists no such group.
std::string listed_queue(const catalog& known, const place& at, const std::string& group);

/// Makes the plain queue of a destination that has none, and lists it as ours.
void start_plain_queue(client& broker, const layout& names, catalog& known, const place& at,
                       timestamp first_due = {});

std::vector<destination_status> inspect_groups(client& broker, const layout& names,
                                               const std::string& only);

} // namespace mailroom::amqp
