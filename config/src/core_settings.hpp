#pragma once

#include <mailroom/schema.hpp>

namespace mailroom::detail {

/// The settings that do not belong to one back end.
std::vector<setting> core_settings();
/// Those of shared state, with which the core ones end.
std::vector<setting> state_settings();

} // namespace mailroom::detail
