#pragma once

#include "topology/components.hpp"

namespace mailroom::cli {

/// The components that run in this process. One thread at a time may use it.
class stage {
public:
  explicit stage(topology plan);
  ~stage();

  app& main_app() { return site_.main().app; }

  /// Call these before and after the main app starts. `has_own_address` says that the HTTP address
  /// was given to this process, and not to all that run the file.
  void prepare(bool has_own_address);
  void open();
  /// Touches only the components that differ. If it throws, the old ones are running.
  void change_to(topology plan);
  /// Call it once the main app has stopped. Returns the exit status of the other brokers' apps.
  int drain() { return site_.drain(); }

private:
  struct running {
    std::map<std::string, std::string> values;
    cli::role role;
    stopper stop;
  };

  void open_port(bool has_own_address);
  void switch_to(const topology& plan);
  void start_missing(const topology& plan, unsigned roles);
  void declare_the_others(const topology& plan);
  /// All at once, so that the slowest sets the time.
  static void stop(std::vector<running> leaving);

  topology plan_;
  site site_;
  std::map<std::string, running> running_;
};

} // namespace mailroom::cli
