#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/net/tls.hpp>

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::redis {

struct address {
  std::string host;
  std::uint16_t port = 0;

  std::string text() const;
  friend auto operator<=>(const address&, const address&) = default;
};

struct socket_options {
  address peer;
  std::string name; // For errors, such as "Redis at HOST:PORT".
  std::optional<net::tls_files> tls;
  std::vector<std::stop_token> stops; // Any of them ends every wait, with `unavailable`.
};

/// A TCP or TLS stream on which every wait has a deadline. After a throw it must be discarded.
class socket {
public:
  socket(const socket_options& options, instant deadline);
  ~socket();

  void write(std::string_view bytes, instant deadline);
  /// Good until the next read. Empty at the deadline, or after an interrupt.
  std::string_view read(instant deadline);
  /// Ends the current read or the next. Any thread may call it.
  void interrupt();

  [[noreturn]] void time_out() const;

private:
  class stream;
  std::unique_ptr<stream> stream_;
};

} // namespace mailroom::redis
