#pragma once

#include <mailroom/kv.hpp>

#include <condition_variable>
#include <mutex>

namespace mailroom::detail {

/// Hands a store's pushes to those who watch their spaces, less this app's own. It subscribes once
/// to a space, and opens nothing before the first.
class push_hub {
public:
  /// Neither may block, or use the store.
  struct watcher {
    std::function<void(std::string_view payload)> heard;
    /// Called with true when none is missed from now on, and with false when some may be.
    std::function<void(bool hearing)> changed;
  };

  push_hub(std::shared_ptr<transports::transport> store, std::string sender, duration timeout)
      : store_{std::move(store)}, sender_{std::move(sender)}, timeout_{timeout} {}
  ~push_hub() { close(); }

  /// Ignored if the space has a watcher.
  void watch(const std::string& space, watcher added);
  void unwatch(const std::string& space);
  /// Waits for the first attempt to hear a space that is watched.
  void await_first_answer(const std::string& space);
  void close();

private:
  struct watched {
    push_hub::watcher watcher;
    instant first_answer_by;
  };

  void heard(std::string_view space, std::string_view payload);
  void changed(watched& space, bool hearing);

  const std::shared_ptr<transports::transport> store_;
  const std::string sender_;
  const duration timeout_;

  std::mutex mutex_;
  std::condition_variable answered_;
  std::map<std::string, watched, std::less<>> spaces_;

  std::mutex listener_mutex_; // Taken before `mutex_`, which the listener's handlers need.
  std::unique_ptr<transports::push_listener> listener_;
  bool closed_ = false;
};

} // namespace mailroom::detail
