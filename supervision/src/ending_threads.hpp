#pragma once

#include <caf/thread_hook.hpp>

#include <sys/types.h>

#include <mutex>
#include <vector>

namespace mailroom::detail {

/// CAF does not join a detached actor's thread, so its thread-local destructors, such as OpenSSL's,
/// could race with the program's exit. Destroying this hook waits for those threads to be gone.
class ending_threads final : public caf::thread_hook {
public:
  ~ending_threads() override;

  void init(caf::actor_system&) override {}
  void thread_started() override {}
  void thread_terminates() override;

private:
  /// True if none is left.
  bool forget_ended();

  std::mutex mutex_;
  std::vector<pid_t> threads_;
};

} // namespace mailroom::detail
