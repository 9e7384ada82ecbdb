#pragma once

#include <mailroom/supervisor.hpp>
#include <mailroom/transport.hpp>

#include <exception>
#include <functional>

namespace mailroom::detail {

/// A connection actor's handle to the broker: opened on demand, discarded on failure, and tried
/// again for ever with backoff. It keeps the actor's health up to date.
class link {
public:
  link(std::shared_ptr<transports::transport> transport, child_ref place, transports::waker wake)
      : transport_{std::move(transport)}, place_{std::move(place)}, wake_{std::move(wake)} {}

  /// Returns what connecting or `work` threw, if anything.
  std::exception_ptr use(instant deadline,
                         const std::function<void(transports::connection&)>& work);

  bool connected() const { return connection_ != nullptr; }
  bool down() const { return failures_ > 0; }
  /// When to try again after a failure.
  instant retry_at() const { return retry_at_; }

private:
  std::shared_ptr<transports::transport> transport_;
  child_ref place_;
  transports::waker wake_;
  std::unique_ptr<transports::connection> connection_;
  int failures_ = 0;
  instant retry_at_{};
};

/// True for a failure that may pass by itself.
bool is_passing(const std::exception_ptr& failure);
std::string text_of(const std::exception_ptr& failure);

} // namespace mailroom::detail
