#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <sys/types.h>

#include "support/deadline.hpp"

namespace mailroom::test {

struct command {
  /// The program, found on PATH, and its arguments.
  std::vector<std::string> args;
  /// Added to this process's environment, of which no MAILROOM_* variable is passed on.
  std::map<std::string, std::string> env{};
  std::filesystem::path cwd{};
  /// All of standard input, unless `open_input` is set.
  std::string input{};
  /// Makes standard input a pipe that stays open for `process::write`.
  bool open_input = false;
};

struct finished {
  /// The exit code, or 128 plus the signal that ended the process.
  int status = 0;
  std::string out;
  std::string err;
};

/// The lines of `text` that have their line end.
std::vector<std::string> lines_of(std::string_view text);

/// A real child process. It and its descendants are killed on destruction. A wait that is not
/// satisfied in time throws, with all that the process wrote.
class process {
public:
  explicit process(const command& what);
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  pid_t pid() const { return pid_; }
  std::string out() const;
  std::string err() const;

  void write(std::string_view text) const;
  void close_input();
  void signal(int number) const;

  /// Returns the first line of standard output that contains `text`.
  std::string wait_for_line(std::string_view text, std::chrono::milliseconds limit = deadline);

  /// Returns the first line of standard error that contains `text`.
  std::string wait_for_error(std::string_view text, std::chrono::milliseconds limit = deadline);

  /// Returns the lines of standard output, once there are at least `count`.
  std::vector<std::string> wait_for_lines(size_t count, std::chrono::milliseconds limit = deadline);

  /// Waits for the process to end.
  finished wait(std::chrono::milliseconds limit = deadline);

private:
  void collect(std::array<int, 2> pipes);
  void await(const std::string& what, std::chrono::milliseconds limit,
             const std::function<bool()>& satisfied);
  std::string await_line(const std::string& stream, std::string_view text,
                         std::chrono::milliseconds limit);

  std::string name_;
  pid_t pid_ = -1;
  int input_ = -1;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<std::string, 2> streams_;
  std::optional<int> status_;
  std::thread collector_;
};

/// Runs a command to its end.
finished run(const command& what, std::chrono::milliseconds limit = deadline);

} // namespace mailroom::test
