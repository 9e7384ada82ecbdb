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
  bool empty() const { return recent_.empty() && !file_; }
  /// False if it gave up on a stalled reader.
  bool copy_to(const output& target, const give_up& stop) const;

private:
  descriptor file_;
  std::string recent_; // Comes after what is in the file.
};

} // namespace mailroom::cli
