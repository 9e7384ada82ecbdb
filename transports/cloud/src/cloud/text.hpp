#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace mailroom::cloud {

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

/// UTF-8, of the characters that XML allows.
bool is_xml_text(std::string_view bytes);

inline constexpr std::size_t digest_size = 20;
/// The start of a SHA-256, in hex. It stands for a name that a service would not take.
std::string digest(std::string_view bytes);
/// As long as a digest, and random.
std::string unique_token();

/// Zero for what is no number.
std::int64_t number_in(std::string_view text);
/// Reads RFC 3339 in UTC, as the services write it.
std::optional<timestamp> time_in(const std::string& text);

/// Empty if it is not set.
std::string variable(const std::string& name);
/// The whole of a small file, which `named_by` names. Throws needs_repair.
std::string read_file(const std::string& path, std::string_view named_by);
std::string trimmed(std::string_view text);

/// Whether a URL names this machine, and so may go without TLS.
bool is_local(std::string_view address);

} // namespace mailroom::cloud
