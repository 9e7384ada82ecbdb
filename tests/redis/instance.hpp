#pragma once

#include <deque>
#include <thread>

#include "servers/server.hpp"

namespace mailroom::test {

int free_port();

/// A Redis server of the test's own on a loopback port. Under `scripts/with-server --newest` it is
/// Valkey.
class instance {
public:
  /// Lines of redis.conf. Without `appendonly no` it appends.
  explicit instance(const texts& lines = {}, bool is_sentinel = false);

  /// Runs redis-cli, and gives what it printed less the last line end.
  std::string cli(const texts& args) const;
  bool reports(const texts& args, const std::string& text) const;
  void await_report(const texts& args, const std::string& text) const;
  void signal(int number) const { process_->signal(number); }

  std::string host() const { return "127.0.0.1:" + port; }
  std::string url() const { return "redis://" + host(); }

  const std::string port = std::to_string(free_port());
  std::string password; // For `cli`.

private:
  scratch folder_;
  std::optional<process> process_;
};

/// Returns once the replica is in step.
void attach(const instance& replica, const instance& primary);

class cluster {
public:
  cluster();

  std::string url() const { return "redis://" + nodes[0].host() + "," + nodes[1].host(); }
  /// Moves the slot of a key to the next node, a key at a time, and calls `between` at each stage.
  void migrate(const std::string& key, const std::function<void()>& between) const;

  std::deque<instance> nodes;
};

/// Sends numbered messages without a break, and remembers which were confirmed.
class steady_sender {
public:
  steady_sender(app& sender, const std::string& destination);

  void wait_for_more() const { confirmed_.wait_for_count(confirmed_.items().size() + 50); }
  texts finish();

  recorder<> failures;

private:
  recorder<> confirmed_;
  std::jthread thread_;
};

} // namespace mailroom::test
