#pragma once

#include <mailroom/url.hpp>

namespace mailroom::detail {

/// A URL with hosts, secrets included, as parse_url reads it back.
std::string format_url(const url& address);

} // namespace mailroom::detail
