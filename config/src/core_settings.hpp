#pragma once

#include <mailroom/schema.hpp>

namespace mailroom::detail {

/// The settings that do not belong to one back end.
std::vector<setting> core_settings();

} // namespace mailroom::detail
