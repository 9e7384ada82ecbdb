#pragma once

#include <mailroom/http_server.hpp>

#include <memory>
#include <string>

namespace mailroom {

/// An app's console, health and metrics. `app::start` opens one by itself if
/// `mailroom.http.address` is set. Make your own before that to learn its port, or to serve other
/// routes there. It stops with the app, and must be destroyed before it.
class console {
public:
  /// Listens on `mailroom.http.address`, or else on 127.0.0.1:8780. Throws usage_error or error.
  explicit console(app& owner);
  ~console();
  console(const console&) = delete;
  console& operator=(const console&) = delete;

  /// Keeps `app::start` from opening one.
  static void withhold(app& owner);

  /// Until then clients wait. A second call does nothing.
  void start();
  http_server& server();
  /// It holds the token, so keep it out of logs.
  std::string sign_in_link() const;

private:
  class parts;
  std::unique_ptr<parts> parts_;
};

namespace detail {
void serve_console_if_set(app& owner);
}

} // namespace mailroom
