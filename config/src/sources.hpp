#pragma once

#include "names.hpp"
#include "store.hpp"

#include <mailroom/settings.hpp>

namespace mailroom::detail {

/// Picks out the arguments that are settings.
settings::sources read_arguments(int argc, const char* const* argv);

/// Reads files, environment and flags in their order, and refuses unknown names of ours.
store read_sources(const settings::sources& from, const catalogue& known);

} // namespace mailroom::detail
