#pragma once

#include "document.hpp"

#include <mailroom/schema.hpp>

namespace mailroom::detail {

/// The active Spring profiles, weakest first.
std::vector<std::string> active_profiles(const setting_reader& read);

/// Whether a document applies only under some profiles, or only on some platform.
bool is_conditional(const document& candidate);

bool applies(const document& candidate, const std::vector<std::string>& profiles,
             const setting_reader& read);

} // namespace mailroom::detail
