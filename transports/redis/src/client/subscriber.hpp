#pragma once

#include "client/server.hpp"

#include <set>

namespace mailroom::redis {

/// Hears channels on a thread and a link of its own, which it tests with PING and replaces.
class subscriber {
public:
  /// `heard` gets the channel of each message. It also gets each channel whose subscription has
  /// just begun, since a message may have been missed before that.
  subscriber(server& whole, std::function<void(std::string_view channel)> heard);

  /// Any thread may call it.
  void add(const std::string& channel);

private:
  void run(const std::stop_token& stop);
  void listen(link& from, int& failures);
  void use(link* current);

  server& server_;
  std::function<void(std::string_view)> heard_;
  std::mutex mutex_;
  std::set<std::string> channels_;
  std::vector<std::string> to_subscribe_;
  link* link_ = nullptr;
  std::jthread thread_;
};

} // namespace mailroom::redis
