#pragma once

#include "shelf.hpp"

#include <mailroom/status.hpp>

namespace mailroom::kafka {

/// Works out `status` from offsets and commits. It reads no message.
class inspector {
public:
  std::vector<destination_status> inspect(client& by, std::string_view only, instant deadline);

private:
  std::map<std::string, removals> removals_;
};

} // namespace mailroom::kafka
