#pragma once

#include <mailroom/message.hpp>
#include <mailroom/settings.hpp>

#include <map>
#include <string>
#include <vector>

namespace mailroom::cli {

/// Spells a value so that a setting takes it as it is, with no placeholder filled in.
std::string as_literal(const std::string& value);

/// What every child inherits: this process's environment, and `own`. With `names_settings` it gets
/// the settings too, so that its own `mailroom send` reaches the same broker.
class environment {
public:
  environment(const settings& configured, bool names_settings,
              const std::map<std::string, std::string>& own = {});

  /// Points into this object and into `added`.
  std::vector<const char*> with(const std::vector<std::string>& added) const;

private:
  std::vector<std::string> variables_;
};

/// The `MAILROOM_MESSAGE_*` variables. Throws reject for a message that they cannot describe.
std::vector<std::string> variables_of(const message& received, int attempt);

} // namespace mailroom::cli
