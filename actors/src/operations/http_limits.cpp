#include "operations/http_limits.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/schema.hpp>

#include <algorithm>

#include <sys/resource.h>

/// The linker is told to keep this, so that every app knows the settings.
MAILROOM_BACKEND(http_server) {
  using mailroom::setting_type;
  mailroom::register_settings({
      {.name = "mailroom.http.address",
       .help = "`HOST:PORT` at which the console, health and metrics are served. Without it no "
               "port opens, but `mailroom run` and `mailroom console` use `127.0.0.1:8780`."},
      {.name = "mailroom.http.token",
       .secret = true,
       .help = "The token that opens the console, its data and the metrics."},
      {.name = "mailroom.http.token-file",
       .default_value = "mailroom-console.token",
       .help = "Where that token is read from if none is set. It is generated if need be."},
      {.name = "mailroom.http.metrics.token",
       .secret = true,
       .help = "A bearer token that opens `/metrics`, and nothing else."},
      {.name = "mailroom.http.metrics.public",
       .type = setting_type::flag,
       .default_value = "false",
       .help = "Whether `/metrics` answers without a token."},
      {.name = "mailroom.http.tls.certificate",
       .help = "A PEM file with the server's certificate and its chain. With it, the server speaks "
               "only HTTPS."},
      {.name = "mailroom.http.tls.key",
       .help = "A PEM file with the certificate's key, if that is not in the same file."},
      {.name = "mailroom.http.intake-token",
       .secret = true,
       .help = "The bearer token that opens a topology's `http` components, and nothing else."},
      {.name = "mailroom.http.intake-token-file",
       .default_value = "mailroom-intake.token",
       .help = "Where the intake token is read from if none is set. It is generated if need be."},
      {.name = "mailroom.http.max-connections",
       .type = setting_type::integer,
       .default_value = "1024",
       .at_least = "1",
       .help = "The most open connections, within half of `ulimit -n`. At it, a new one takes the "
               "place of the longest idle."},
      {.name = "mailroom.http.max-buffered-size",
       .type = setting_type::size,
       .default_value = "64MiB",
       .at_least = "1B",
       .help = "The most bytes of bodies held at once, beside one request's; beyond it, 503. As "
               "much may wait to be read by clients; beyond it, the slowest is cut off."},
      {.name = "mailroom.http.timeout",
       .type = setting_type::duration,
       .default_value = "10s",
       .at_least = "1ms",
       .help = "How long a client may take to send a request or read a response, plus a second "
               "for each 16 KiB."},
      {.name = "mailroom.http.idle-timeout",
       .type = setting_type::duration,
       .default_value = "75s",
       .at_least = "1ms",
       .help = "How long a connection is kept between requests."},
  });
}

namespace mailroom::detail {
namespace {

std::size_t count_of(const settings& from, std::string_view name) {
  return static_cast<std::size_t>(from.integer(name));
}

/// The other half is for brokers and workers.
std::size_t spare_descriptors() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur / 2;
}

} // namespace

http_limits::http_limits(const settings& from)
    : connections{std::min(count_of(from, "mailroom.http.max-connections"), spare_descriptors())},
      // Beast cannot hold a header of 64 KiB.
      head{60 << 10}, body{count_of(from, "mailroom.limits.payload")},
      buffered{count_of(from, "mailroom.http.max-buffered-size")},
      timeout{from.time("mailroom.http.timeout")},
      idle_timeout{from.time("mailroom.http.idle-timeout")},
      drain_time{std::min(from.time("mailroom.messaging.timeout"),
                          from.time("mailroom.shutdown.timeout"))} {}

} // namespace mailroom::detail
