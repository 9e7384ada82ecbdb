#pragma once

#include "topology/intake.hpp"

namespace mailroom::cli {

/// What a process's components share: an app for each broker, and the HTTP server.
class site {
public:
  /// One that is only for checking keeps off the spool's file.
  enum class purpose { running, checking };

  site(const topology& plan, purpose use);
  ~site();

  broker& main() { return *main_; }
  /// The main broker for an empty URL. Throws usage_error.
  broker& at(const std::string& url);
  /// Each opens the port, the first time.
  mailroom::console& console();
  front_door& door();
  /// Has a broker's listeners run until the main one's stop. If it fails, they all stop.
  void listen_at(broker& source);
  /// Waits for those listeners to drain, and returns the worst exit status.
  int drain();

private:
  settings::sources sources_;
  std::unique_ptr<broker> main_;
  std::map<std::string, std::unique_ptr<broker>> others_;
  std::optional<mailroom::console> console_;
  std::optional<front_door> door_;
  std::map<broker*, std::future<int>> runs_;
};

/// Throws usage_error, with its line, for a selected component that could not start here. It
/// connects to nothing.
void check_components(const topology& plan);

/// Ends a component, and waits for its messages to be settled.
using stopper = std::function<void()>;

stopper start_component(const blueprint& plan, const topology& whole, site& here);

} // namespace mailroom::cli
