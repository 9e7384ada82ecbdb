#include "command.hpp"
#include "io/output.hpp"
#include "parser.hpp"

#include <mailroom/error.hpp>
#include <mailroom/schema.hpp>

#include <fmt/format.h>

#include <set>

namespace mailroom::cli {
namespace {

/// Each followed by `ending`. Those with a `<name>` cannot be typed as they are.
std::string setting_names(std::string_view ending) {
  std::string names;
  for (const auto& each : settings_schema())
    if (each.name.find('<') == std::string::npos)
      names += fmt::format("{}{}{}", names.empty() ? "" : " ", each.name, ending);
  return names;
}

/// What its operand may be, where that is one of a list.
std::string operand_choices(const command& chosen) {
  if (chosen.name == "config")
    return setting_names("");
  return chosen.name == "completion" ? "bash zsh fish" : "";
}

/// The words that may follow each start of a command's name. A start ends in a space, or is empty.
std::map<std::string, std::set<std::string>> next_words(const std::vector<command>& commands) {
  std::map<std::string, std::set<std::string>> after;
  for (const auto& each : commands) {
    const auto space = each.name.find(' ');
    after[""].insert(each.name.substr(0, space));
    if (space != std::string::npos)
      after[each.name.substr(0, space + 1)].insert(each.name.substr(space + 1));
  }
  return after;
}

/// Sets `choices` from `typed`, `before` and `word`, in what bash and zsh have in common.
std::string choosing_script(const std::vector<command>& commands) {
  std::string cases;
  for (const auto& [start, words] : next_words(commands))
    cases += fmt::format("    '{}') choices='{}' ;;\n", start.empty() ? " " : start,
                         fmt::join(words, " "));
  for (const auto& each : commands) {
    std::string flags = "--help";
    std::string valued;
    for (const auto& next : options_of(each))
      (next.value.empty() ? flags : valued) += " " + next.name;
    cases += fmt::format("    '{} '*) choices='{}' flags='{}' valued='{}' ;;\n", each.name,
                         operand_choices(each), flags, valued);
  }
  return fmt::format(R"(  local choices='' flags='' valued=''
  case $typed in
    *' -- '*) ;;
{}  esac
  if [[ $before == --set && -n $valued ]]; then
    choices='{}'
  elif [[ "$valued " == *" $before "* ]]; then
    choices=''
  elif [[ $word == -* ]]; then
    choices="$flags$valued"
  fi
)",
                     cases, setting_names("="));
}

std::string bash_script(const std::vector<command>& commands) {
  return R"sh(# shellcheck shell=bash
_mailroom() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
  local typed="${COMP_WORDS[*]:1:COMP_CWORD-1} "
)sh" + choosing_script(commands) +
         R"sh(  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  if [[ $before == --set ]]; then
    compopt -o nospace 2>/dev/null || true
  fi
}
complete -o default -F _mailroom mailroom
)sh";
}

std::string zsh_script(const std::vector<command>& commands) {
  return R"sh(#compdef mailroom
_mailroom() {
  local word=$words[CURRENT] before=$words[CURRENT-1] typed="${words[2,CURRENT-1]} "
)sh" + choosing_script(commands) +
         R"sh(  if [[ -z $choices ]]; then
    _files
  elif [[ $before == --set ]]; then
    compadd -S '' -- ${=choices}
  else
    compadd -- ${=choices}
  fi
}
if [[ $funcstack[1] == _mailroom ]]; then
  _mailroom "$@"
else
  compdef _mailroom mailroom
fi
)sh";
}

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text)
    quoted.append(letter == '\'' || letter == '\\' ? 1 : 0, '\\').push_back(letter);
  return quoted + "'";
}

std::string fish_script(const std::vector<command>& commands) {
  std::string script = R"sh(function __mailroom_after
    set -l typed (commandline -opc)
    set -e typed[1]
    not contains -- -- $typed; and string match -q -- $argv[1] "$typed "
end
)sh";
  const auto add = [&](const std::string& typed, const std::string& rest) {
    script += fmt::format("complete -c mailroom -n \"__mailroom_after '{}'\" {}\n", typed, rest);
  };
  for (const auto& [start, words] : next_words(commands))
    add(start.empty() ? " " : start, fmt::format("-f -a '{}'", fmt::join(words, " ")));
  script += fmt::format("set -g __mailroom_settings {}\n", setting_names("="));
  for (const auto& each : commands) {
    const auto typed = each.name + " *";
    if (const auto choices = operand_choices(each); !choices.empty())
      add(typed, fmt::format("-f -a '{}'", choices));
    for (const auto& next : options_of(each)) {
      const auto* const value = next.name == "--set"   ? " -x -a '$__mailroom_settings'"
                                : next.value == "FILE" ? " -r"
                                : next.value.empty()   ? ""
                                                       : " -x";
      add(typed, fmt::format("-l {} -d {}{}", next.name.substr(2), fish_quoted(next.help), value));
    }
  }
  return script;
}

int completion(const arguments& given) {
  const auto& shell = given.operands.front();
  if (shell != "bash" && shell != "zsh" && shell != "fish")
    throw usage_error{fmt::format("SHELL is bash, zsh or fish, not '{}'", shell)};
  print((shell == "bash"  ? bash_script
         : shell == "zsh" ? zsh_script
                          : fish_script)(all_commands()));
  return exit_success;
}

} // namespace

command completion_command() {
  return {
      .name = "completion",
      .summary = "Print the script that completes commands, options and settings",
      .operands = {"SHELL"},
      .notes = "SHELL is bash, zsh or fish.",
      .example = {"source <(mailroom completion bash)"},
      .run = completion,
  };
}

} // namespace mailroom::cli
