#pragma once

#include "io/descriptor.hpp"
#include "work/process_tree.hpp"

#include <string>
#include <vector>

#include <sys/types.h>

namespace mailroom::cli {

struct program {
  std::string path;
  std::vector<std::string> arguments; // The first is the name as it was typed.
  std::string folder{};               // Where it runs, if not where we do.
};

/// Looks the first word up as a shell would in `folder`, which is absolute. Throws usage_error.
program find_program(const std::vector<std::string>& words, const std::string& folder = {});

/// The system refused the arguments and environment for their size.
class too_large : public error {
public:
  using error::error;
};

/// A running program with pipes for its standard streams. It leads a session of its own, so that
/// Ctrl-C does not reach it, and it is killed when the thread that started it ends.
class child {
public:
  /// `environment` holds `NAME=VALUE` strings. Throws too_large or system_failure.
  child(const program& what, std::vector<const char*> environment);
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  /// Kills the tree of a child that was not reaped.
  ~child();

  // Our ends of its streams, which never block.
  descriptor input;
  descriptor output;
  descriptor errors;
  /// Becomes readable when the child ends. Closed on a kernel that has no such descriptor.
  descriptor end_notice;

  bool has_ended() const;
  /// Safe until reap(), which frees the group's number for reuse.
  void signal_group(int number) const;
  /// Sends SIGKILL to the child and all that it started. Safe until reap() too.
  void kill_tree() const;
  /// Waits, and returns the status as waitpid() gives it.
  int reap();

private:
  pid_t pid_ = -1;
  process_tree tree_;
};

} // namespace mailroom::cli
