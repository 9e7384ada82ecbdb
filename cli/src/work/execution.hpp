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

struct execution {
  int status = 0;       // As waitpid() gives it.
  bool stopped = false; // We ended it, so the status says nothing of the work.
  spool output;
  std::string last_errors; // The end of its standard error, short enough for a dead letter.
};

/// Feeds a child its input, and sees it to its end. Its standard error passes through. Once `stop`
/// says so, its process group gets SIGTERM and then SIGKILL.
execution execute(child& running, std::string_view input, const give_up& stop);

} // namespace mailroom::cli
