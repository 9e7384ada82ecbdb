#pragma once

#include "faulty_link.hpp"

#include <mailroom/health.hpp>

namespace simulation {

/// One life of a process: the real actors, wired as an app wires them.
class service {
public:
  /// `on_end` hears of its death or its exit.
  service(std::string name, const plan& planned, broker& server, machine& host,
          std::function<void()> on_end);
  ~service();

  process_status& status();

  void listen(int group, int concurrency, std::size_t batch_size);
  /// Adds a listener whose group the broker refuses.
  void listen_in_vain();

  void pause_a_listener(duration span);
  void shut_down(duration within);

  void crash_an_actor();
  void stall_an_actor(duration span);
  void freeze(duration span);
  void die();

  /// Checks the limit on what each listener holds, and returns the sum.
  std::size_t held();
  /// What health() has wrong, or empty.
  std::string health_fault() const;

private:
  struct parts;
  std::unique_ptr<parts> parts_;
};

} // namespace simulation
