#pragma once

#include "io/output.hpp"
#include "work/spawn.hpp"
#include "work/spool.hpp"

#include <chrono>
#include <string>
#include <string_view>

namespace mailroom::cli {

/// From SIGTERM to SIGKILL.
inline constexpr std::chrono::seconds kill_after{1};
/// How often a wait for a child asks whether to give up.
inline constexpr int stop_check_ms = 20;
inline constexpr std::size_t any_output = std::string::npos;

struct execution {
  int status = 0;          // As waitpid() gives it.
  bool stopped = false;    // We ended it, so the status says nothing of the work.
  bool overflowed = false; // It wrote more than was wanted, and the rest was dropped.
  spool output{};
  std::string last_errors; // The end of its standard error, short enough for a dead letter.
};

/// What becomes of the processes that a child leaves behind when it ends by itself.
enum class leftovers { spared, killed };

/// Feeds a child its input, and sees it to its end. Its standard error passes through. Once `stop`
/// says so or it overflows, its process group gets SIGTERM and then its whole tree SIGKILL.
execution execute(child& running, std::string_view input, const give_up& stop,
                  std::size_t most_output, leftovers remains = leftovers::spared,
                  std::string earlier_errors = {});

/// All that a readable pipe holds. Closes one that has ended.
std::string drain(descriptor& pipe);
/// Passes on what the child's standard error holds, and keeps its end in `last`.
void pass_errors(child& running, std::string& last, const give_up& stop);

/// Such as `exit status 3`.
std::string ending_of(int status);
std::string explained(const std::string& ending, const std::string& last_errors);

} // namespace mailroom::cli
