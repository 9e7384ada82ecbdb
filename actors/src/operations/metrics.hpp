#pragma once

#include <mailroom/status_report.hpp>

namespace mailroom::detail {

/// In Prometheus's text format. `status` is null if the broker has yet to answer.
std::string metrics_text(const instance_report& self, const status_report* status);

} // namespace mailroom::detail
