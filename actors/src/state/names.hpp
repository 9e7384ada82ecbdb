#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// Any bytes as one part of a space's name: all but letters, digits and `._-:` become %XX.
std::string escaped(std::string_view name);
/// The same, for a name that a user gave. Throws usage_error if it is empty or over 200 bytes.
std::string checked_name(std::string_view kind, std::string_view name);

/// A name-based UUID, from which the bytes cannot be told.
std::string digest_of(std::string_view bytes);
/// A counted key as it is kept: itself or, if it is long, its digest. Callers' clients choose
/// these keys, and must not choose how much memory they take.
std::string short_key(std::string_view key);

/// So many bytes from the system's secure generator, in hexadecimal.
std::string random_token(std::size_t bytes);

} // namespace mailroom::detail
