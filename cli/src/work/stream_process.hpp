#pragma once

#include "work/answer.hpp"
#include "work/environment.hpp"
#include "work/execution.hpp"

#include <mailroom/clock.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace mailroom::cli {

/// A command, and the terms on which it is given messages.
struct assignment {
  cli::program program;
  cli::environment environment;
  duration timeout;
  std::size_t payload_limit;
  std::size_t max_depth;
};

/// One life of a stream worker. It has no thread: one of those that wait for an answer reads for
/// them all, so a lone message costs a write, a poll and a read.
class stream_process {
public:
  /// Throws as `child` does.
  explicit stream_process(const assignment& terms);

  /// Several threads may ask at once. The timeout, and `stop`, end the process.
  answer ask(const message& received, int attempt, const give_up& stop);
  /// Reads what an idle process has written, and notices its end. It does not wait.
  void tend();

  /// Closes its input, which is the sign to exit.
  void dismiss();
  /// Waits for that, until `stop` says to end it.
  void see_out(const give_up& stop);

  bool has_ended() const { return ended_; }
  bool has_answered() const { return answered_; }

private:
  struct question {
    std::string id;
    std::uint64_t starts_at; // In all of the process's input.
    instant deadline;
    std::optional<answer> result{};
  };

  void check_time(question& waiting, instant asked_at);
  void pump(std::unique_lock<std::mutex>& lock, int wait_ms);
  void write_input();
  bool read_output();
  void take_line(std::string_view line);
  void log_stray(std::string_view text) const;
  bool has_read(const question& asked) const;
  void doom(question* culprit, std::string why);
  void finish(const give_up& stop);

  const assignment& terms_;
  child child_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<question*> held_; // Oldest first.
  std::string input_;
  std::size_t input_sent_ = 0; // Of input_.
  std::uint64_t written_ = 0;  // In all.
  std::string output_;         // The start of a line.
  std::string last_errors_;
  std::optional<std::string> doomed_; // Why we are ending it.
  question* culprit_ = nullptr;
  bool pumping_ = false;
  bool dismissed_ = false;
  bool hinted_ = false;
  bool told_of_wrong_id_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> answered_ = false;
};

} // namespace mailroom::cli
