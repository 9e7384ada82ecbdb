#pragma once

#include "client/server.hpp"

#include <set>

namespace mailroom::redis {

/// Hears channels on a thread and a link of its own, which it tests with PING and replaces.
class subscriber {
public:
  /// Gets each message, and with no payload each channel whose subscription has just begun, since
  /// a message may have been missed before that.
  using hearer =
      std::function<void(std::string_view channel, std::optional<std::string_view> payload)>;

  /// `lost` is told when the link has ended, or could not be made.
  subscriber(server& whole, hearer heard, std::function<void()> lost = {});

  /// Any thread may call these.
  void add(const std::string& channel);
  void remove(const std::string& channel);

private:
  void run(const std::stop_token& stop);
  void listen(link& from, int& failures);
  void use(link* current);
  void order(std::string_view command, const std::string& channel);

  server& server_;
  hearer heard_;
  std::function<void()> lost_;
  std::mutex mutex_;
  std::set<std::string> channels_;
  std::vector<std::pair<std::string_view, std::string>> orders_; // Commands and their channels.
  link* link_ = nullptr;
  std::jthread thread_;
};

} // namespace mailroom::redis
