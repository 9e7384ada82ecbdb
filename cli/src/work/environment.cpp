#include "work/environment.hpp"

#include "io/json.hpp"
#include "trace_variables.hpp"

#include <mailroom/delivery.hpp>
#include <mailroom/spelling.hpp>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include <unistd.h>

namespace mailroom::cli {
namespace {

constexpr std::string_view message_prefix = "MAILROOM_MESSAGE_";
constexpr const char* broker_setting = "mailroom.messaging.url";
constexpr const char* database_setting = "mailroom.db.url";
constexpr const char* store_setting = "mailroom.kv.url";
constexpr const char* spool_setting = "mailroom.messaging.spool";

/// Keeps the meaning of a relative file's URL for a child that changes directory.
std::string anchored(std::string text) {
  const auto address = parse_url(text);
  if (address.scheme == "sqlite" && !address.path.starts_with('/'))
    text.insert(text.find(':') + 1, std::filesystem::current_path() / "");
  return text;
}

std::map<std::string, std::string> passed_on(const settings& configured) {
  // Even as a default, the broker is named: the child may find a file that --config replaced.
  const bool in_database = parse_url(configured.text(broker_setting)).scheme == "db";
  std::map<std::string, std::string> variables;
  const auto all = configured.describe();
  for (const auto& [name, shown, origin] : all) {
    const bool names_broker = name == broker_setting || (in_database && name == database_setting);
    // The child works out for itself what follows from another setting, which it may change.
    const bool follows = std::ranges::count(all, origin, &settings::entry::name) > 0;
    if (!names_broker && (origin == "default" || follows || shown.empty()))
      continue;
    auto value = configured.text(name);
    if (name == broker_setting || name == database_setting || name == store_setting)
      value = anchored(std::move(value));
    else if (name == spool_setting)
      value = std::filesystem::absolute(value);
    variables[as_variable(name)] = as_literal(value);
  }
  return variables;
}

} // namespace

std::string as_literal(const std::string& value) {
  return boost::replace_all_copy(value, "${", "\\${");
}

environment::environment(const settings& configured, bool names_settings,
                         const std::map<std::string, std::string>& own) {
  auto passed = names_settings ? passed_on(configured) : std::map<std::string, std::string>{};
  // The address is taken, and the token is not the child's business.
  const auto is_for_server = [](const auto& variable) {
    return variable.starts_with("MAILROOM_HTTP_");
  };
  std::erase_if(passed, [&](const auto& variable) { return is_for_server(variable.first); });
  for (const auto& [name, value] : own)
    passed[name] = value;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string name{variable.substr(0, variable.find('='))};
    const bool is_of_a_message = name.starts_with(message_prefix) || name == traceparent_variable ||
                                 name == tracestate_variable;
    if (!is_of_a_message && !is_for_server(name) && !passed.contains(name))
      variables_.emplace_back(variable);
  }
  for (const auto& [name, value] : passed)
    variables_.push_back(fmt::format("{}={}", name, value));
}

std::vector<const char*> environment::with(const std::vector<std::string>& added) const {
  std::vector<const char*> all;
  for (const auto* variables : {&variables_, &added})
    for (const auto& variable : *variables)
      all.push_back(variable.c_str());
  return all;
}

std::vector<std::string> variables_of(const message& received, int attempt) {
  std::vector<std::string> variables;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (value.find('\0') != std::string_view::npos)
      throw reject{fmt::format("{}{} would hold a NUL byte, which an environment variable cannot; "
                               "send it as text, such as hex",
                               message_prefix, name)};
    variables.push_back(fmt::format("{}{}={}", message_prefix, name, value));
  };
  const auto headers = json_of(received.headers());
  add("ID", received.id());
  add("KEY", received.key());
  add("ATTEMPT", std::to_string(attempt));
  add("DESTINATION", received.destination());
  add("HEADERS", headers.text);
  if (!headers.base64.empty())
    add("HEADERS_BASE64", headers.base64);
  const auto trace = trace_of(received);
  if (!trace.parent.empty())
    variables.push_back(fmt::format("{}={}", traceparent_variable, trace.parent));
  if (!trace.state.empty())
    variables.push_back(fmt::format("{}={}", tracestate_variable, trace.state));
  return variables;
}

} // namespace mailroom::cli
