#pragma once

#include "cloud/service.hpp"

#include <list>

namespace mailroom::cloud {

struct delivered {
  std::string queue;
  std::vector<parcel> parcels;
  instant hidden_until;
  bool overlong; // They may be hidden for longer than a lease.
};

/// Keeps long polls of one group's queues under way. They run in the background; all else happens
/// on the thread that calls, which must be one at a time.
class puller {
public:
  /// `on_reply` is called from another thread.
  puller(service& remote, std::string destination, seconds lease, std::function<void()> on_reply);
  ~puller();

  void use(const std::vector<std::string>& queues);

  /// Starts polls until that much is asked for. After one has failed, it first polls without
  /// waiting, and throws if that fails too.
  void ask_for(transports::credit wanted, instant by);
  /// What has arrived since the last call.
  std::vector<delivered> collect();
  /// Ends the polls. What they had found is still to be collected.
  void stop();

  bool is_polling() const { return !polls_.empty(); }
  /// A queue has gone, since the last call of `use`.
  bool misses_queue() const { return misses_queue_; }
  /// When `ask_for` will start a poll that it now holds back.
  std::optional<instant> rests_until() const;

private:
  struct source {
    std::size_t width = 1; // How many polls it is worth.
    bool idle = false;
    bool failed = false;
    instant rests_until{};
  };
  struct flight;
  struct landing;

  void start(const std::string& queue, std::size_t most, patience waits, instant by);
  delivered land(const flight& ended, const answer& got);

  service& remote_;
  std::string destination_;
  seconds lease_;
  std::shared_ptr<landing> landing_;
  std::map<std::string, source> sources_;
  std::list<std::shared_ptr<flight>> polls_;
  std::vector<delivered> early_;
  std::stop_source stop_;
  std::size_t message_size_ = 1;
  bool misses_queue_ = false;
};

} // namespace mailroom::cloud
