#pragma once

#include "transport/registry.hpp"

#include <mutex>

namespace mailroom::redis {

/// The destination whose server last refused sends for lack of memory or disk, if it still may.
class refusal_memory {
public:
  std::string get() const {
    const std::lock_guard lock{mutex_};
    return destination_;
  }

  void set(std::string destination) {
    const std::lock_guard lock{mutex_};
    destination_ = std::move(destination);
  }

private:
  mutable std::mutex mutex_;
  std::string destination_;
};

/// Throws needs_repair if every destination of the batch is in trouble. If only some are, it
/// refuses their messages. An empty batch throws while a server that was full still is.
std::vector<transports::refusal> publish(client& server, const layout& names, registry& known,
                                         refusal_memory& full,
                                         std::span<const transports::publication* const> batch);

} // namespace mailroom::redis
