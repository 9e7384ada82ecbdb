#pragma once

#include "client/dialer.hpp"
#include "client/host_list.hpp"

#include <atomic>
#include <thread>

namespace mailroom::redis {

/// Asks Sentinels which server is the primary, and from the first answer on keeps asking in the
/// background. Any thread may use it.
class sentinels {
public:
  struct primary {
    address at;
    std::stop_token deposed; // Fires once another is named, so that no call waits for this one.
  };

  explicit sentinels(const dialer& dial) : dial_{dial}, hosts_{dial.hosts()} {}

  primary find(const std::stop_token& stop, instant deadline);

  /// How many servers could be promoted, and so must have a write before it is safe. A primary
  /// that is being replaced has no replica left, and does not know why.
  int heirs() const { return heirs_; }

  /// Takes the number of replicas that the primary now has. One that has left may have been
  /// promoted, and until the time given the Sentinels may not yet say so.
  instant in_doubt_until(const address& primary, int replicas);

private:
  std::unique_ptr<link> ask_any(const std::stop_token& stop, instant deadline);
  void ask(link& sentinel, instant deadline);
  void watch(const std::stop_token& stop);

  const dialer& dial_;
  host_list hosts_;
  std::atomic<int> heirs_ = 0;
  std::mutex mutex_;
  address primary_;
  std::stop_source deposed_;
  int replicas_ = 0;
  instant in_doubt_until_{};
  std::jthread watcher_;
};

} // namespace mailroom::redis
