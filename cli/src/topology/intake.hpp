#pragma once

#include "topology/outlet.hpp"

#include <mailroom/http_server.hpp>

#include <unordered_map>

namespace mailroom::cli {

/// What the latest requests with an Idempotency-Key were answered. Any thread may use it.
class answered_keys {
public:
  /// Empty if the key is new; then end() must follow.
  std::optional<http_response> begin(const std::string& id, std::string_view body);
  /// With no response, the key may be tried again.
  void end(const std::string& id, std::optional<http_response> response);

private:
  struct entry {
    std::size_t body_hash;
    std::optional<http_response> response{};
  };

  std::mutex mutex_;
  std::unordered_map<std::string, entry> entries_;
  std::deque<const std::string*> answered_; // Oldest first.
  std::size_t bytes_ = 0;
};

/// The server that a process's `http` components share.
class front_door {
public:
  /// Throws usage_error, or error if it cannot listen.
  explicit front_door(app& owner);

  /// `target` must outlive the app's server.
  http_server::route_id open(const blueprint& plan, broker& target);
  void start() { server_.start(); }
  void close(http_server::route_id route) { server_.remove(route); }

private:
  http_server server_;
  std::string token_;
  std::shared_ptr<answered_keys> keys_ = std::make_shared<answered_keys>();
};

} // namespace mailroom::cli
