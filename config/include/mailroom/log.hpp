#pragma once

#include <string_view>

/// One line a call, on standard error.
namespace mailroom::log {

/// Takes a value of `mailroom.log.level`, and applies to the whole process.
void set_level(std::string_view level);

void debug(std::string_view text);
void info(std::string_view text);
void warn(std::string_view text);
void error(std::string_view text);

} // namespace mailroom::log
