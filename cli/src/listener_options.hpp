#pragma once

// The options of a listener, which `work` takes as flags and a topology as keys.

#include "command.hpp"

#include <mailroom/options.hpp>

#include <span>

namespace mailroom::cli {

struct listening {
  listen_options options;
  bool stream = false;
  int in_flight = 1;

  /// For the listener of a command, which keeps its own time and has a thread for each message
  /// that it may hold. Throws usage_error.
  listen_options for_command() const;
};

/// A value as it was typed. The accessors throw usage_error, whose text starts with `name`.
struct typed {
  std::string name;
  std::string text;

  int integer(int least, int most) const;
  bool flag() const;
  duration time() const;
  duration time_above_zero() const;
};

struct listener_option {
  std::string_view key;   // In a topology. The flag is `--` and the part after any dot.
  std::string_view value; // What the help calls its value. Empty for a flag.
  std::string_view help;
  void (*apply)(listening&, const typed&);
  bool needs_command = false;
};

std::span<const listener_option> listener_options();

std::vector<option> listener_flags();
listening listening_from(const arguments& given);

} // namespace mailroom::cli
