#pragma once

#include <mailroom/supervisor.hpp>

namespace mailroom::detail {

/// The actor that has stored messages moved back when they are due: at the time the broker gave,
/// and at least once a `poll` for what other processes left.
child_spec retry_delayer(std::string id, const std::vector<child_ref>& receivers, duration poll);

} // namespace mailroom::detail
