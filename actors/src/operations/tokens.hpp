#pragma once

#include <string_view>

namespace mailroom::detail {

/// The time taken tells nothing of the secret, not even its length. Nothing matches an empty one.
bool is_secret(std::string_view given, std::string_view secret);
/// Whether the value of an Authorization header is `Bearer` and the token.
bool bears(std::string_view authorization, std::string_view token);

} // namespace mailroom::detail
