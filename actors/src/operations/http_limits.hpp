#pragma once

#include <mailroom/settings.hpp>

#include <cstddef>

namespace mailroom::detail {

struct http_limits {
  explicit http_limits(const settings& from);

  std::size_t connections;
  std::size_t head;     // Bytes of one request's line and headers.
  std::size_t body;     // Bytes of one request's body.
  std::size_t buffered; // Bytes of all bodies that have yet to be answered.
  duration timeout;
  duration idle_timeout;
  duration drain_time;
};

} // namespace mailroom::detail
