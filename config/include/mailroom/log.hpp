#pragma once

#include <string_view>

namespace mailroom {
class settings;
}

/// One line a call, on standard error.
namespace mailroom::log {

/// Applies `mailroom.log.*` to the whole process.
void configure(const settings& from);
/// Takes a value of `mailroom.log.level`.
void set_level(std::string_view level);

void debug(std::string_view text);
void info(std::string_view text);
void warn(std::string_view text);
void error(std::string_view text);

/// A warning that every message might give while something is down. The same text is logged again
/// only after it has stayed away for a minute.
void outage(std::string_view text);

} // namespace mailroom::log
