#pragma once

#include "io/descriptor.hpp"
#include "io/output.hpp"

#include <string>
#include <string_view>

namespace mailroom::cli {

/// Holds one child's output until it is whole: in memory up to 1 MiB, then in a nameless
/// temporary file. Its members throw system_failure.
class spool {
public:
  void append(std::string_view bytes);
  std::size_t size() const { return size_; }
  std::string text() const;
  /// False if it gave up on a stalled reader.
  bool copy_to(const output& target, const give_up& stop) const;

private:
  /// Stops, and returns false, when `take` does.
  bool for_each_part(const std::function<bool(std::string_view)>& take) const;

  std::size_t size_ = 0;
  descriptor file_;
  std::string recent_; // Comes after what is in the file.
};

} // namespace mailroom::cli
