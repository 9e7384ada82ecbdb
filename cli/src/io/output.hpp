#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mailroom::cli {

/// Asked many times a second during a wait; true ends the wait.
using give_up = std::function<bool()>;

/// Unbuffered writes to a descriptor that others may share, and whose reader may stall.
class output {
public:
  /// `name` is for errors.
  output(int descriptor, std::string name);

  /// Writes all of `bytes`: in one write() if they go to a file, or fit a pipe's atomic size.
  /// False if it gave up on a stalled reader. Throws system_failure.
  bool write(std::string_view bytes, const give_up& stop = {}) const;
  /// For what is not worth failing over.
  void try_write(std::string_view bytes, const give_up& stop = {}) const;

  bool is_terminal() const;

private:
  int descriptor_;
  std::string name_;
  bool may_stall_;
};

const output& standard_output();
const output& standard_error();

void print(std::string_view text);
/// One line on standard error.
void print_error(std::string_view text);

} // namespace mailroom::cli
