#pragma once

#include <string>

#include <sys/types.h>

namespace mailroom::cli {

/// Starts a process that waits for this one to end, however it ends, and then kills the tree of
/// every child. Call it once, before there are threads. Throws system_failure.
void start_warden();

/// All that one child has started. The kernel keeps no such list, so a process counts if it is in
/// the child's session, has inherited its mark, or descends from one that counts.
class process_tree {
public:
  process_tree();

  /// `NAME=VALUE`, for the child's environment. Empty if there is no warden.
  const std::string& mark() const { return mark_; }

  void plant(pid_t leader);
  void kill() const;
  /// Call it before the leader is reaped, which frees its number.
  void forget();

private:
  std::string mark_;
  pid_t leader_ = 0;
};

} // namespace mailroom::cli
