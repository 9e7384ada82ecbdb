#pragma once

#include <mailroom/error.hpp>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include <unistd.h>

namespace mailroom::cli {

/// The process's own input, output or children cannot be used, so the command cannot go on.
class system_failure : public error {
public:
  using error::error;
  system_failure(const std::string& what, int code)
      : error{what + ": " + std::generic_category().message(code)} {}
};

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  while (true)
    if (const auto result = call(); result >= 0 || errno != EINTR)
      return result;
}

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() = default;
  explicit descriptor(int number) : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor() { close(); }

  explicit operator bool() const { return number_ >= 0; }
  /// Negative once closed, which poll() skips.
  int get() const { return number_; }

  void close() {
    if (number_ >= 0)
      ::close(std::exchange(number_, -1));
  }

private:
  int number_ = -1;
};

} // namespace mailroom::cli
