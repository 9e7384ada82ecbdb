#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

class app;
class settings;

using http_headers = std::vector<std::pair<std::string, std::string>>;

struct http_request {
  std::string query;    // As it was sent, without the `?`.
  http_headers headers; // Names are in lower case.
  std::string body;

  /// The first with this name in lower case, or else empty.
  std::string_view header(std::string_view name) const;
};

struct http_response {
  int status = 200;
  std::string body{};
  std::string content_type = "application/json";
  http_headers headers{};
};

/// The body is `{"error": why}`. A 429 or a 503 asks the client to wait a second.
http_response http_error(int status, std::string_view why);

/// Call it once, from any thread, at any time.
using http_responder = std::function<void(http_response)>;

struct http_route {
  std::string method;
  std::string path;
  /// If not empty, a request needs `Authorization: Bearer` and this before its body is read.
  std::string token;
  /// Runs on the server's one thread, so it must not block. A throw is answered with 500.
  std::function<void(http_request, http_responder)> handle;
  /// Sees each request before its body is read, on the same thread, and may give a refusal.
  std::function<std::optional<http_response>(const http_request&)> screen{};
  /// In bytes, where that is less than `mailroom.limits.payload`.
  std::optional<std::size_t> largest_body{};
};

/// The value of a setting such as `mailroom.http.token`. If it has none, the token is read from the
/// file that the same setting with `-file` names, which is generated if need be. Throws
/// usage_error if others may read that file, and error if it cannot be read or made.
std::string http_token(const settings& from, const std::string& setting);

/// An HTTP/1.1 server with the limits and the TLS of `mailroom.http.*`, run by the app's
/// supervisor. Any thread may use it. It stops with the app, and must be destroyed before it.
class http_server {
public:
  using route_id = std::uint64_t;

  /// Listens on `HOST:PORT`, where port 0 means any that is free. Throws usage_error or error.
  http_server(app& owner, const std::string& address);
  /// Gives the requests that are being handled a moment to be answered.
  ~http_server();
  http_server(const http_server&) = delete;
  http_server& operator=(const http_server&) = delete;

  /// Until then clients wait, so that none finds a route missing. A second call does nothing.
  void start();
  /// Where it listens, in numbers.
  const std::string& address() const;
  bool has_tls() const;
  /// The scheme and the address, with no path.
  std::string url() const;

  /// Takes the place of any route with the same method and path. One for GET also serves HEAD.
  route_id add(http_route route);
  /// Requests that have begun still reach its handler.
  void remove(route_id route);

  class state;

private:
  app& owner_;
  std::shared_ptr<state> state_;
};

} // namespace mailroom
