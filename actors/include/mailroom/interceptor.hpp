#pragma once

#include <mailroom/delivery.hpp>
#include <mailroom/options.hpp>

#include <functional>
#include <string>
#include <vector>

namespace mailroom {

/// One send, or one part of a long batch, with its payloads encoded and its ids assigned. An
/// interceptor may change the messages.
struct sending {
  const std::string destination;
  std::vector<outgoing<std::string>> messages;
};

/// Runs the interceptors further in, and then the handler or the send.
using proceed = std::function<void()>;

/// Wraps every handler and every send. Either member may be left empty.
struct interceptor {
  /// What it throws counts as thrown by the handler. Returning without `next` acknowledges.
  std::function<void(handling&, const proceed& next)> handle{};
  /// `next` returns once the messages are durable, or for send_async once they are queued.
  /// Returning without it drops them.
  std::function<void(sending&, const proceed& next)> send{};
};

} // namespace mailroom
