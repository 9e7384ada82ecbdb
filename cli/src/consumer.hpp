#pragma once

#include "command.hpp"

#include <mailroom/app.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

namespace mailroom::cli {

/// What `listen` and `work` share: one listener, run until a signal, `--idle` or a failure.
class consumer {
public:
  /// Returns whether to take more messages. If it throws system_failure, the message goes back at
  /// no cost and the command fails. It may outlive run(), so it owns what it uses.
  using handler = std::function<bool(const message&, delivery&)>;

  static option idle_option();

  consumer(const arguments& given, const settings& configured);

  /// Returns the exit status.
  int run(const listen_options& options, handler handle);

private:
  std::string destination_;
  std::optional<duration> idle_;
  app app_;
};

} // namespace mailroom::cli
