#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace mailroom::cli {

/// The member `field` of a JSON object: a string's text, or a number as it was written.
/// Throws usage_error.
std::string key_field_of(std::string_view json, std::string_view field, std::size_t max_depth);

} // namespace mailroom::cli
