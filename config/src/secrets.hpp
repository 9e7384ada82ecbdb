#pragma once

#include <string>
#include <string_view>

namespace mailroom::detail {

inline constexpr std::string_view hidden = "***";

/// Whether a setting, variable or URL option of this name is likely to hold a secret.
bool looks_secret(std::string_view name);

/// Hides URL passwords and the values in secret-looking `name=value` pairs. The text need not be
/// well formed: in doubt, more is hidden.
std::string redact(std::string_view text);

/// A user's text, fit for an error: redacted, short, on one line and in quotes.
std::string quote(std::string_view text);

} // namespace mailroom::detail
