#include "command.hpp"

#include <mailroom/error.hpp>

#include <fmt/core.h>

#include <charconv>

namespace mailroom::cli {

std::int64_t whole_number(std::string_view name, std::string_view text, std::int64_t least,
                          std::int64_t most) {
  std::int64_t value = 0;
  const auto [stop, problem] = std::from_chars(text.begin(), text.end(), value);
  if (problem != std::errc{} || stop != text.end() || value < least || value > most)
    throw usage_error{
        fmt::format("{} takes a whole number from {} to {}, not '{}'", name, least, most, text)};
  return value;
}

duration time_span(std::string_view name, std::string_view text) {
  try {
    return parse_duration(text);
  } catch (const usage_error& cause) {
    throw usage_error{fmt::format("{}: {}", name, cause.what())};
  }
}

std::string arguments::text(std::string_view name) const {
  const auto found = options.find(name);
  return found == options.end() ? std::string{} : found->second.back();
}

std::optional<std::int64_t> arguments::integer(std::string_view name, std::int64_t least,
                                               std::int64_t most) const {
  if (!has(name))
    return std::nullopt;
  return whole_number(name, text(name), least, most);
}

std::optional<duration> arguments::time(std::string_view name) const {
  if (!has(name))
    return std::nullopt;
  return time_span(name, text(name));
}

std::vector<settings::assignment> arguments::pairs(std::string_view name) const {
  std::vector<mailroom::settings::assignment> result;
  if (!has(name))
    return result;
  for (const auto& given : options.find(name)->second) {
    const auto equals = given.find('=');
    // What was given is not shown, as it may be a secret that lost its name.
    if (equals == 0 || equals == std::string::npos)
      throw usage_error{fmt::format("{} takes NAME=VALUE: a name, then '=', then the value", name)};
    result.emplace_back(given.substr(0, equals), given.substr(equals + 1));
  }
  return result;
}

settings::sources arguments::sources() const {
  mailroom::settings::sources from{.flags = pairs("--set")};
  if (has("--config"))
    from.file = text("--config");
  if (has("--url"))
    from.flags.emplace_back("mailroom.messaging.url", text("--url"));
  return from;
}

} // namespace mailroom::cli
