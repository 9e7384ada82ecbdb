#pragma once

#include "io/output.hpp"

#include <mailroom/clock.hpp>

#include <cstddef>
#include <string>
#include <utility>

namespace mailroom::cli {

/// A running count on standard error if that is a terminal, erased at the end.
class progress {
public:
  explicit progress(std::string label) : label_{std::move(label)} {}
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;

  ~progress() {
    if (next_ != instant{})
      standard_error().try_write(erase_line);
  }

  void show(std::size_t count) {
    if (!wanted_ || steady_now() < next_)
      return;
    next_ = steady_now() + std::chrono::milliseconds{100};
    standard_error().try_write(erase_line + label_ + ": " + std::to_string(count));
  }

private:
  static constexpr const char* erase_line = "\r\x1b[K";

  std::string label_;
  bool wanted_ = standard_error().is_terminal();
  instant next_{};
};

} // namespace mailroom::cli
