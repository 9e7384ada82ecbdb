#pragma once

#include <mailroom/descriptor.hpp>
#include <mailroom/error.hpp>

#include <cerrno>
#include <string>
#include <system_error>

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

} // namespace mailroom::cli
