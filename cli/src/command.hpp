#pragma once

#include <mailroom/duration.hpp>
#include <mailroom/settings.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::cli {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

struct option {
  std::string name;  // With its dashes.
  std::string value; // What the help calls its value. Empty for a flag.
  std::string help;
  bool repeats = false;
  /// An empty value is most often an unset shell variable, and `--id ''` must not mean "all".
  bool may_be_empty = false;
};

/// Throws usage_error, whose text starts with `name`.
std::int64_t whole_number(std::string_view name, std::string_view text, std::int64_t least,
                          std::int64_t most);
duration time_span(std::string_view name, std::string_view text);

/// What a command was given. An accessor throws usage_error for a value that it cannot read.
struct arguments {
  std::vector<std::string> operands;
  std::vector<std::string> program; // The words after `--`, for a command that runs one.
  std::map<std::string, std::vector<std::string>, std::less<>> options;

  bool has(std::string_view name) const { return options.contains(name); }
  /// Empty if the option was not given.
  std::string text(std::string_view name) const;
  std::optional<std::int64_t> integer(std::string_view name, std::int64_t least,
                                      std::int64_t most) const;
  std::optional<duration> time(std::string_view name) const;
  /// Each `NAME=VALUE` of an option that repeats.
  std::vector<mailroom::settings::assignment> pairs(std::string_view name) const;

  /// What `--config`, `--set` and `--url` say.
  mailroom::settings::sources sources() const;
  mailroom::settings settings() const { return mailroom::settings::load(sources()); }
};

struct command {
  std::string name; // Two words for one of a family, such as `dlq list`.
  std::string summary;
  std::vector<std::string> operands{}; // One in brackets may be left out.
  bool runs_program = false;
  std::vector<option> options{};
  std::string notes{};
  std::vector<std::string> example; // Lines of shell, which the tests run.
  /// Returns the exit status, or throws.
  int (*run)(const arguments&);
};

std::vector<command> all_commands();

command send_command();
command listen_command();
command work_command();
command request_command();
command run_command();
command declare_command();
command forget_command();
command dlq_list_command();
command dlq_replay_command();
command dlq_purge_command();
command status_command();
command pause_command();
command resume_command();
command stop_command();
command completion_command();
command config_command();
command migrate_command();
command limit_command();
command lock_command();
command cache_get_command();
command cache_put_command();
command cache_evict_command();
command cache_clear_command();
command cron_command();
command console_command();

} // namespace mailroom::cli
