#pragma once

#include <mailroom/message.hpp>
#include <mailroom/settings.hpp>

#include <string>
#include <vector>

namespace mailroom::cli {

/// What every child inherits: this process's environment, and the settings that its command line
/// gave, so that a child's own `mailroom send` reaches the same broker.
class environment {
public:
  environment(const settings::sources& given, const settings& configured);

  /// Points into this object and into `added`.
  std::vector<const char*> with(const std::vector<std::string>& added) const;

private:
  std::vector<std::string> variables_;
};

/// The `MAILROOM_MESSAGE_*` variables. Throws reject for a message that they cannot describe.
std::vector<std::string> variables_of(const message& received, int attempt);

} // namespace mailroom::cli
