#include <mailroom/log.hpp>

#include "text.hpp"

#include <mailroom/settings.hpp>

#include <boost/json/serialize.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <map>
#include <mutex>

namespace mailroom::log {
namespace {

constexpr auto plain_pattern = "%Y-%m-%dT%H:%M:%S.%e%z mailroom %l: %v";
constexpr auto json_pattern =
    R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","logger":"mailroom","message":%v})";

struct journal {
  journal() { lines.set_pattern(plain_pattern); }

  std::mutex mutex;
  spdlog::logger lines{"mailroom", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool is_json = false;
  std::map<std::size_t, std::chrono::steady_clock::time_point> outages; // By the text's hash.
};

journal& the_journal() {
  // Never destroyed: a stuck handler may still log while the process exits.
  static auto* const instance = new journal;
  return *instance;
}

// Keys and errors come from senders, who must not be able to forge a line or drive a terminal.
void write(spdlog::level::level_enum level, std::string_view text) {
  auto& to = the_journal();
  if (!to.lines.should_log(level))
    return;
  auto line = boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size());
  const std::lock_guard lock{to.mutex};
  if (to.is_json)
    line = boost::json::serialize(boost::json::string_view{line});
  else
    std::ranges::replace_if(line, detail::is_control, ' ');
  to.lines.log(level, spdlog::string_view_t{line});
}

bool is_new_outage(std::string_view text) {
  constexpr std::size_t most_remembered = 1000;
  const auto now = std::chrono::steady_clock::now();
  const auto is_over = [now](const auto& known) {
    return now - known.second > std::chrono::minutes{1};
  };
  auto& to = the_journal();
  const std::lock_guard lock{to.mutex};
  const auto hash = std::hash<std::string_view>{}(text);
  if (const auto known = to.outages.find(hash); known != to.outages.end()) {
    const bool was_over = is_over(*known);
    known->second = now;
    return was_over;
  }
  std::erase_if(to.outages, is_over);
  return to.outages.size() < most_remembered && to.outages.emplace(hash, now).second;
}

} // namespace

void configure(const settings& from) {
  set_level(from.text("mailroom.log.level"));
  const bool is_json = from.text("mailroom.log.format") == "json";
  auto& to = the_journal();
  const std::lock_guard lock{to.mutex};
  if (std::exchange(to.is_json, is_json) != is_json)
    to.lines.set_pattern(is_json ? json_pattern : plain_pattern);
}

void set_level(std::string_view level) {
  the_journal().lines.set_level(spdlog::level::from_str(std::string{level}));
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

void outage(std::string_view text) {
  if (is_new_outage(text))
    warn(text);
}

} // namespace mailroom::log
