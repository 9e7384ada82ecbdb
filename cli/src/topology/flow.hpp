#pragma once

#include "topology/model.hpp"

namespace mailroom::cli {

/// Checks what concerns several components, adds warnings, and has those that an `http` component
/// feeds deduplicate where they can. Throws usage_error.
void check_flow(topology& plan);

/// A tree from each place where messages enter.
std::string draw_flow(const topology& plan);

} // namespace mailroom::cli
