#include "io/output.hpp"

#include "io/descriptor.hpp"
#include "io/text.hpp"

#include <climits>

#include <poll.h>
#include <sys/stat.h>

namespace mailroom::cli {
namespace {

constexpr int stop_check_ms = 50;

bool is_file(int descriptor) {
  struct stat about {};
  return ::fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode);
}

bool await_room(int descriptor, const give_up& stop) {
  pollfd watched{.fd = descriptor, .events = POLLOUT};
  while (::poll(&watched, 1, stop_check_ms) <= 0)
    if (stop && stop())
      return false;
  return true;
}

} // namespace

output::output(int descriptor, std::string name)
    : descriptor_{descriptor}, name_{std::move(name)}, may_stall_{!is_file(descriptor)} {}

bool output::write(std::string_view bytes, const give_up& stop) const {
  while (!bytes.empty()) {
    // O_NONBLOCK would reach every process that shares the descriptor. A pipe with room takes
    // PIPE_BUF bytes without blocking.
    if (may_stall_ && !await_room(descriptor_, stop))
      return false;
    const auto part = may_stall_ ? bytes.substr(0, PIPE_BUF) : bytes;
    const auto written = ::write(descriptor_, part.data(), part.size());
    if (written >= 0)
      bytes.remove_prefix(static_cast<std::size_t>(written));
    else if (const int code = errno; code != EINTR && code != EAGAIN)
      throw system_failure{"cannot write to " + name_, code};
  }
  return true;
}

void output::try_write(std::string_view bytes, const give_up& stop) const {
  try {
    write(bytes, stop);
  } catch (const system_failure&) {
    return;
  }
}

bool output::is_terminal() const {
  return ::isatty(descriptor_) != 0;
}

// Never destroyed: a stuck handler may still write while the process exits.
const output& standard_output() {
  static const auto* const stream = new output{STDOUT_FILENO, "standard output"};
  return *stream;
}

const output& standard_error() {
  static const auto* const stream = new output{STDERR_FILENO, "standard error"};
  return *stream;
}

void print(std::string_view text) {
  standard_output().write(text);
}

void print_error(std::string_view text) {
  standard_error().try_write("mailroom: " + printable(text) + "\n");
}

} // namespace mailroom::cli
