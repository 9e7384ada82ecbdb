#pragma once

#include "cli/terminal.hpp"

#include <csignal>
#include <memory>

namespace mailroom::test {

/// A folder in which `mailroom run` runs the file `t.yaml`.
class workshop : public terminal {
public:
  std::unique_ptr<process> runner;

  /// Its log is its standard output.
  void start(const std::string& topology, const std::string& options = "") {
    folder.write("t.yaml", topology);
    runner = std::make_unique<process>(script(
        "exec mailroom run t.yaml --set mailroom.http.address=127.0.0.1:0 " + options + " 2>&1"));
    runner->wait_for_line("info: running");
  }

  void stop() {
    runner->signal(SIGTERM);
    const auto result = runner->wait();
    INFO(result.out);
    CHECK(result.status == 0);
  }

  /// Waits for that many messages of a destination, and takes none.
  std::string watch(const std::string& destination, int count = 1,
                    const std::string& options = "") const {
    return out("mailroom listen " + destination + " --count " + std::to_string(count) + " " +
               options);
  }
};

} // namespace mailroom::test
