#pragma once

#include <mailroom/mailroom.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

namespace bench {

/// Uses every feature in rounds, beside the soak's main stream. Keys, ids and names are new in each
/// round, so anything that is kept for one of them shows as growth.
class feature_rounds {
public:
  /// Leaves out the features that the setting `soak.without` lists.
  explicit feature_rounds(mailroom::app& app);

  void run(const std::stop_token& stop);

  /// Waits for the end of a round, and keeps the next from starting.
  std::unique_lock<std::mutex> pause() { return std::unique_lock{in_round_}; }

  std::size_t calls() const { return calls_; }
  std::size_t timeouts() const { return timeouts_; }

private:
  struct feature {
    std::size_t every = 1; // In rounds.
    std::function<void(const std::string& fresh)> use;
  };

  bool wants(const std::string& name) const;
  void add_messaging();
  void add_shared_state();
  void add_comings_and_goings();

  mailroom::app& app_;
  std::map<std::string, feature> features_;
  std::mutex in_round_;
  std::atomic<std::size_t> calls_ = 0;
  std::atomic<std::size_t> timeouts_ = 0;
};

} // namespace bench
