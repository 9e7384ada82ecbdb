#pragma once

#include "topology/outlet.hpp"

namespace mailroom::cli {

using message_handler = std::function<void(const message&, delivery&)>;

/// Checks a `post` component's own keys. Throws usage_error.
void check_post(const blueprint& plan, const std::string& folder);

/// Its listener has one thread, which only starts posts, and retries for three days by default.
listen_options post_options(const blueprint& plan, const settings& configured);

message_handler post_handler(const blueprint& plan, const topology& whole,
                             std::shared_ptr<outlet> output);

} // namespace mailroom::cli
