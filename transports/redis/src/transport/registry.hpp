#pragma once

#include "client/client.hpp"
#include "transport/layout.hpp"

#include <set>

namespace mailroom::redis {

/// Keeps the destinations that one connection uses in the server's list of all, also after a flush.
class registry {
public:
  /// In a cluster the list is on one node, which every send would otherwise have to visit.
  explicit registry(const client& server) : spares_server_{server.is_cluster()} {}

  /// Adds a request, unless it can be spared. Its failure costs only a listing, and can be ignored.
  void enrol(const std::string& destination, std::vector<request>& requests) {
    using namespace std::chrono_literals;
    if (const auto now = steady_now(); now >= forget_at_) {
      enrolled_.clear();
      forget_at_ = now + 1s;
    }
    if (spares_server_ && !enrolled_.insert(destination).second)
      return;
    auto& adding = requests.emplace_back(layout::registry());
    adding.command({"SADD", adding.keep(adding.key()), adding.keep(destination)});
  }

  /// Runs a command that reads the list. A key of another type in its place is moved aside, and
  /// the list fills again as destinations are used.
  static replies read(client& server, const request& reading) {
    auto answers = std::move(server.run({&reading, 1}).front());
    if (!answers.each[0].failed())
      return answers;
    if (const auto& key = reading.key(); is_damage(answers.each[0]))
      server.run(request{key}.command({"RENAME", key, key + "/damaged"}));
    return server.run(reading);
  }

private:
  bool spares_server_;
  std::set<std::string> enrolled_;
  instant forget_at_{};
};

/// The cause and the way out, for an error that concerns one destination.
inline std::string trouble_with(const std::string& destination, const reply& error,
                                const client& server) {
  return "cannot use '" + destination + "': " + explain(error, server.holder_of(destination));
}

} // namespace mailroom::redis
