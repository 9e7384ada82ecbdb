#pragma once

#include <mailroom/error.hpp>
#include <mailroom/transport.hpp>

namespace mailroom::detail {

/// A handle that is opened on demand and discarded on failure, and has no bearing on health.
template <class Handle>
class quiet_link {
public:
  using opener = std::function<std::unique_ptr<Handle>(instant deadline)>;

  explicit quiet_link(opener open) : open_{std::move(open)} {}

  /// `work` runs again if it fails on a handle that may merely have gone stale.
  template <class Work>
  auto use(instant deadline, Work work) {
    for (bool is_old = handle_ != nullptr;; is_old = false) {
      try {
        if (!handle_)
          handle_ = open_(deadline);
        handle_->set_deadline(deadline);
        return work(*handle_);
      } catch (const std::exception&) {
        close();
        if (!is_old || steady_now() >= deadline)
          throw;
      }
    }
  }

  void close() { handle_.reset(); }

private:
  opener open_;
  std::unique_ptr<Handle> handle_;
};

inline quiet_link<transports::connection> quiet_link_to(transports::transport& broker) {
  return quiet_link<transports::connection>{
      [&broker](instant deadline) { return broker.connect(deadline, {}); }};
}

} // namespace mailroom::detail
