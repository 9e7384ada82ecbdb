#pragma once

#include <mailroom/duration.hpp>

namespace mailroom::detail {

/// Counts SIGTERM and SIGINT for as long as it lives. The last one to go puts the program's own
/// handlers back.
class stop_signals {
public:
  stop_signals();
  ~stop_signals();
  stop_signals(const stop_signals&) = delete;
  stop_signals& operator=(const stop_signals&) = delete;

  int count() const;

  /// Returns early at a signal or a wake(). Where several apps run, it may be another's wait that
  /// ends, so callers wait briefly and look again.
  static void wait(duration most);
  static void wake();

private:
  int before_;
};

} // namespace mailroom::detail
