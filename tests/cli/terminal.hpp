#pragma once

#include "support/process.hpp"
#include "support/scratch.hpp"

#include <catch2/catch.hpp>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>

namespace mailroom::test {

/// An empty folder in which lines of bash find the built command.
class terminal {
public:
  scratch folder;
  scratch running;

  /// To signal the command itself, start `script` with `exec`.
  command script(const std::string& text) const {
    return {.args = {"bash", "-euo", "pipefail", "-c", text},
            .env = {{"PATH", std::string{MAILROOM_BIN ":"} + std::getenv("PATH")},
                    // So that `stop` can find no process but this test's.
                    {"MAILROOM_SHUTDOWN_FOLDER", running.path()}},
            .cwd = folder.path()};
  }

  finished run(const std::string& text, std::string input = {}) const {
    auto what = script(text);
    what.input = std::move(input);
    return test::run(what);
  }

  /// The output of a script that must succeed.
  std::string out(const std::string& text, std::string input = {}) const {
    const auto result = run(text, std::move(input));
    INFO(text << "\n" << result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }

  /// The one line of error from a script that must fail with `status`.
  std::string error(int status, const std::string& text, std::string input = {}) const {
    const auto result = run(text, std::move(input));
    INFO(text << "\n" << result.err);
    CHECK(result.status == status);
    CHECK(lines_of(result.err).size() == 1);
    return result.err;
  }

  /// Takes `count` messages from the destination `q`, as the group that `work` has by default.
  std::string take(int count, const std::string& options = "") const {
    return out("mailroom listen q --group mailroom --count " + std::to_string(count) + " " +
               options);
  }

  /// Returns once `status --json` holds `text`.
  void await_status(const std::string& text) const {
    out("until [[ $(mailroom status --json) == *'" + text + "'* ]]; do sleep 0.01; done");
  }

  /// Returns once the process has ended, whether or not anything has reaped it.
  void await_end(const std::string& pid) const {
    out("while grep -qs '^State:.[^Z]' /proc/" + pid + "/status; do sleep 0.01; done");
  }

  /// How many messages the only destination keeps.
  int kept() const {
    const auto status = out("mailroom status --json");
    const std::string label = "\"kept\":";
    const auto at = status.find(label);
    return at == std::string::npos ? 0 : std::stoi(status.substr(at + label.size()));
  }

  /// Checks that the next message is still on its first attempt.
  void check_untried() const { CHECK_THAT(take(1, "--json"), Catch::Contains(R"("attempt":1,)")); }
};

} // namespace mailroom::test
