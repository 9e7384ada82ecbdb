#pragma once

#include <utility>

#include <unistd.h>

namespace mailroom {

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() = default;
  explicit descriptor(int number) : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{other.release()} {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor() { close(); }

  explicit operator bool() const { return number_ >= 0; }
  /// Negative once closed, which poll() skips.
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

  void close() {
    if (number_ >= 0)
      ::close(release());
  }

private:
  int number_ = -1;
};

} // namespace mailroom
