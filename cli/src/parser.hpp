#pragma once

#include "command.hpp"

#include <optional>
#include <span>
#include <string>

namespace mailroom::cli {

/// Its own, and those that every command takes.
std::vector<option> options_of(const command& chosen);

/// Reads the words after a command's name. Empty if they ask for help. Throws usage_error.
std::optional<arguments> parse(const command& chosen, std::span<const std::string> words);

std::string help_for(const command& chosen);

} // namespace mailroom::cli
