#pragma once

#include "client/client.hpp"
#include "transport/layout.hpp"

#include <set>

namespace mailroom::redis {

/// Keeps the destinations that one connection uses in the server's list of all, also after a flush.
class registry {
public:
  /// Adds a request, unless it has lately. Its failure costs only a listing, and can be ignored.
  void enrol(const std::string& destination, std::vector<request>& requests) {
    using namespace std::chrono_literals;
    if (const auto now = steady_now(); now >= forget_at_) {
      enrolled_.clear();
      forget_at_ = now + 1s;
    }
    if (!enrolled_.insert(destination).second)
      return;
    auto& adding = requests.emplace_back(layout::registry());
    adding.command({"SADD", adding.keep(adding.key()), adding.keep(destination)});
  }

private:
  std::set<std::string> enrolled_;
  instant forget_at_{};
};

/// The cause and the way out, for an error that concerns one destination.
inline std::string trouble_with(const std::string& destination, const reply& error,
                                const client& server) {
  return "cannot use '" + destination + "': " + explain(error, server.holder_of(destination));
}

} // namespace mailroom::redis
