#include <mailroom/log.hpp>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace mailroom::log {
namespace {

spdlog::logger& logger() {
  // Never destroyed: a stuck handler may still log while the process exits.
  static auto* const instance = [] {
    auto* made = new spdlog::logger{"mailroom", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%e%z mailroom %l: %v");
    return made;
  }();
  return *instance;
}

// Keys and errors come from senders, who must not be able to forge a line or drive a terminal.
void write(spdlog::level::level_enum level, std::string_view text) {
  if (!logger().should_log(level))
    return;
  std::string line{text};
  for (auto& byte : line)
    if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f)
      byte = ' ';
  logger().log(level, spdlog::string_view_t{line});
}

} // namespace

void set_level(std::string_view level) {
  logger().set_level(spdlog::level::from_str(std::string{level}));
}

void debug(std::string_view text) {
  write(spdlog::level::debug, text);
}

void info(std::string_view text) {
  write(spdlog::level::info, text);
}

void warn(std::string_view text) {
  write(spdlog::level::warn, text);
}

void error(std::string_view text) {
  write(spdlog::level::err, text);
}

} // namespace mailroom::log
