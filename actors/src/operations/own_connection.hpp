#pragma once

#include "runtime.hpp"

namespace mailroom::detail {

/// A connection for one of the console's actors, so that its long queries hold up none of the
/// app's. Its failures are told to whoever asked, and are no part of the app's health.
class own_connection {
public:
  explicit own_connection(runtime& owner) : owner_{owner} {}

  void call(const std::function<void(transports::connection&)>& work) {
    const auto deadline = steady_now() + owner_.admin.timeout();
    try {
      if (!handle_)
        handle_ = owner_.connect(deadline);
      handle_->set_deadline(deadline);
      work(*handle_);
    } catch (const std::exception&) {
      close();
      throw;
    }
  }

  bool is_open() const { return handle_ != nullptr; }
  void close() { handle_.reset(); }

private:
  runtime& owner_;
  std::unique_ptr<transports::connection> handle_;
};

} // namespace mailroom::detail
