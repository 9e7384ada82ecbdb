#pragma once

#include "messaging/checks.hpp"

#include <mailroom/database.hpp>

namespace mailroom::detail {

/// Claimed rows as messages. One that someone's SQL wrote wrongly becomes a dead letter.
class outbox_batch {
public:
  outbox_batch(const std::string& destination, const std::vector<transports::outbox_row>& rows,
               const checks& rules);

  struct result {
    std::vector<std::int64_t> sent;
    std::string refusal; // Why any others stay.
  };

  result publish(transports::connection& broker) const;

private:
  struct part {
    transports::publication publication;
    std::vector<std::int64_t> ids;
  };

  part good_;
  part bad_;
};

} // namespace mailroom::detail
