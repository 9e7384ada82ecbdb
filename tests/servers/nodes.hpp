#pragma once

#include <cstdlib>

#include "servers/server.hpp"

namespace mailroom::test::server {

/// A node of one of the clusters of scripts/with-server is dead for as long as this lives.
class lost_node {
public:
  explicit lost_node(int number) : number_{std::to_string(number)} { control("crash"); }
  lost_node(const lost_node&) = delete;
  lost_node& operator=(const lost_node&) = delete;
  ~lost_node() { control("start"); }

private:
  void control(const char* action) const {
    const char* program = std::getenv("SERVER_CONTROL");
    CHECK(run({{program != nullptr ? program : "false", "--node", number_, action}}, 4 * deadline)
              .status == 0);
  }

  std::string number_;
};

/// The cluster's URL with only one of its hosts, as a balancer would give it.
inline std::string url_of_node(int number) {
  const char* all = std::getenv("MAILROOM_MESSAGING_URL");
  const std::string url = all != nullptr ? all : "";
  const auto first = url.find("127.0.0.1");
  auto start = first;
  while (--number > 0)
    start = url.find(',', start) + 1;
  return url.substr(0, first) + url.substr(start, url.find(',', start) - start);
}

} // namespace mailroom::test::server
