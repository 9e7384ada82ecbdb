// The one file that includes CLI11, which is slow to compile.

#include "parser.hpp"

#include <mailroom/error.hpp>
#include <mailroom/spelling.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace mailroom::cli {
namespace {

std::string usage_of(const command& chosen) {
  auto usage = "mailroom " + chosen.name;
  for (const auto& operand : chosen.operands)
    usage += " " + operand;
  return usage + (chosen.runs_program ? " [OPTIONS] -- COMMAND..." : " [OPTIONS]");
}

[[noreturn]] void refuse(const command& chosen, std::string_view why) {
  throw usage_error{fmt::format("{}; see 'mailroom {} --help'", why, chosen.name)};
}

[[noreturn]] void refuse_option(const command& chosen, const std::string& word) {
  const auto name = word.substr(0, word.find('='));
  std::vector<std::string> known;
  for (const auto& each : options_of(chosen))
    known.push_back(each.name);
  if (const auto near = nearest(name, known))
    throw usage_error{fmt::format("unknown option {}; did you mean {}?", name, *near)};
  refuse(chosen, fmt::format("unknown option {} (put -- before {})", name,
                             chosen.runs_program ? "COMMAND" : "a value that starts with '-'"));
}

bool looks_like_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

/// CLI11 wants the words reversed, and would let `--key=` take the next word as its value.
std::vector<std::string> for_cli11(std::span<const std::string> words) {
  std::vector<std::string> result;
  for (const auto& word : words) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      result.insert(result.end(), {word.substr(0, word.size() - 1), ""});
    else
      result.push_back(word);
  }
  std::reverse(result.begin(), result.end());
  return result;
}

std::optional<arguments> parse_options(const command& chosen, std::span<const std::string> words) {
  const auto options = options_of(chosen);
  CLI::App parser;
  parser.allow_extras();
  for (const auto& each : options) {
    if (each.value.empty())
      parser.add_flag(each.name)->disable_flag_override();
    else
      parser.add_option(each.name)->type_name(each.value)->take_all();
  }
  try {
    parser.parse(for_cli11(words));
  } catch (const CLI::CallForHelp&) {
    return std::nullopt;
  } catch (const CLI::ParseError& cause) {
    refuse(chosen, cause.what());
  }

  arguments given{.operands = parser.remaining()};
  for (const auto& word : given.operands)
    if (looks_like_option(word))
      refuse_option(chosen, word);
  for (const auto& each : options) {
    const auto& values = parser.get_option(each.name)->results();
    if (values.empty())
      continue;
    if (values.size() > 1 && !each.repeats)
      refuse(chosen, each.name + " is given more than once");
    if (values.front().empty() && !each.value.empty() && !each.may_be_empty)
      refuse(chosen, each.name + " is given an empty value");
    given.options.emplace(each.name, values);
  }
  return given;
}

void check_operands(const command& chosen, const arguments& given) {
  const auto refuse_with_usage = [&](const std::string& why) {
    throw usage_error{fmt::format("{}; usage: {}", why, usage_of(chosen))};
  };
  const auto count = given.operands.size();
  if (count < chosen.operands.size() && !chosen.operands[count].starts_with('['))
    refuse_with_usage(chosen.operands[count] + " is missing");
  if (chosen.runs_program && given.program.empty())
    refuse_with_usage("COMMAND must follow --");
  if (count > chosen.operands.size())
    refuse_with_usage("there are too many arguments");
}

} // namespace

std::vector<option> options_of(const command& chosen) {
  auto all = chosen.options;
  all.push_back({"--url", "URL", "The broker, such as sqlite:orders.db"});
  all.push_back({"--config", "FILE", "Read this in place of application.properties or .yaml"});
  all.push_back({"--set", "NAME=VALUE", "Give a setting; may be repeated", true});
  return all;
}

std::optional<arguments> parse(const command& chosen, std::span<const std::string> words) {
  // CLI11 never sees what follows `--`: it would split a word such as `[a,b]` into two.
  const auto mark = std::find(words.begin(), words.end(), "--");
  auto given = parse_options(chosen, {words.begin(), mark});
  if (!given)
    return std::nullopt;
  if (mark != words.end()) {
    auto& rest = chosen.runs_program ? given->program : given->operands;
    rest.insert(rest.end(), mark + 1, words.end());
  }
  check_operands(chosen, *given);
  return given;
}

std::string help_for(const command& chosen) {
  auto help = fmt::format("{}.\n\nUsage: {}\n\n", chosen.summary, usage_of(chosen));
  if (!chosen.notes.empty())
    help += chosen.notes + "\n\n";
  help += "Options:\n";
  for (const auto& each : options_of(chosen))
    help += fmt::format("  {:<24}{}\n", each.name + " " + each.value, each.help);
  return help + fmt::format("\nExample:\n  {}\n", fmt::join(chosen.example, "\n  "));
}

} // namespace mailroom::cli
