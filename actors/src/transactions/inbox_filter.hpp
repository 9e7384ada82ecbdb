#pragma once

#include "connections/link.hpp"

#include <mailroom/settings.hpp>

namespace mailroom::detail {

/// Opens links that stand between listeners and the broker. They claim each fetched message in the
/// inbox, keep back duplicates, and mark what was handled before it is acknowledged.
consumer_opener inbox_filter(std::shared_ptr<transports::transport> broker,
                             std::shared_ptr<transports::transport> database, const settings& from);

} // namespace mailroom::detail
