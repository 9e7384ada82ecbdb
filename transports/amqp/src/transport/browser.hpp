#pragma once

#include "client/client.hpp"

namespace mailroom::amqp {

/// One walk through a queue. What it has shown stays unacknowledged, and comes back at its end.
class browser {
public:
  browser(client& broker, const std::string& destination, std::string queue);

  transports::page next_page(std::int64_t from);
  void remove(std::span<const std::int64_t> positions);
  /// Returns once the messages are back.
  void end();

private:
  client& broker_;
  std::string queue_;
  std::unique_ptr<channel> channel_;
  std::int64_t size_ = 0;
  std::int64_t shown_ = 0;
  std::int64_t removed_ = 0;
  std::vector<std::int64_t> replaced_before_; // For each that was replaced, the next position.
};

} // namespace mailroom::amqp
