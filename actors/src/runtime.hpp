#pragma once

#include "connections/group_roster.hpp"
#include "connections/request_queue.hpp"
#include "fleet/listener_totals.hpp"
#include "fleet/member.hpp"
#include "fleet/roll_call.hpp"
#include "fleet/send_tally.hpp"
#include "fleet/stop_pipe.hpp"
#include "messaging/checks.hpp"
#include "messaging/interceptors.hpp"
#include "messaging/outlets.hpp"
#include "messaging/request_desk.hpp"
#include "state/shared_state.hpp"
#include "transactions/app_database.hpp"
#include "transactions/spool.hpp"

#include <mailroom/listener.hpp>

#include <atomic>
#include <list>
#include <mutex>

namespace mailroom {
class supervision_tree;
}

namespace mailroom::detail {

struct receiver_setup;

/// What `inspect` gave, as users see it: dead letters are a figure of their origin.
std::vector<destination_status> with_dead_counts(std::vector<destination_status> stored);

/// What an app is made of: the transport, the tree of actors, and the state that they share.
class runtime {
  // First, since the public members below depend on it.
  const std::shared_ptr<transports::transport> transport_;

public:
  explicit runtime(const mailroom::settings& from);
  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  const mailroom::settings settings;
  const detail::checks checks;
  const transports::capabilities capabilities;
  interceptor_list interceptors;
  send_tally sent;
  request_queue sends{settings, &sent};
  request_queue admin{settings}; // Apart from the sends, so that a long query holds up none.
  detail::outlets outlets{settings, admin};
  app_database database{settings, transport_, sent,
                        [this]() -> supervision_tree& { return tree(); }};
  std::optional<detail::spool> spool;
  request_desk requests{*this};
  shared_state state{settings, state_host()};
  fleet_member fleet{*this, *transport_, settings};
  detail::roll_call roll_call{*this};

  const transports::transport& transport() const { return *transport_; }
  std::string schema_script() const { return transport_->schema_script(); }
  std::unique_ptr<transports::connection> connect(instant deadline) {
    return transport_->connect(deadline, {});
  }
  supervision_tree& tree() { return *tree_; }

  listener add_listener(std::shared_ptr<dispatcher> work, std::function<void(handling&)> handler);
  /// A listener that runs at once, whether or not the app has started, and until it is stopped by
  /// itself. Its caller declares its group.
  void add_own_listener(std::shared_ptr<dispatcher> work, std::function<void(handling&)> handler,
                        std::string id = {});
  void start();
  /// Begins to drain, and gives handlers this long at most.
  void request_stop(duration within);
  bool stop_requested() const { return stop_requested_; }
  app_phase phase() const {
    return stop_requested_ ? app_phase::draining
           : running_      ? app_phase::running
                           : app_phase::starting;
  }
  bool drained_by(instant deadline);
  /// Until then, the group of a listener that has just stopped could be declared once more.
  void await_declarations() { const std::lock_guard turn{roster_.declaring}; }
  void stop();
  /// Ends every actor. False if one is stuck, and so may still use this object.
  bool close();
  /// By all listeners, in any way.
  std::int64_t messages_settled();
  /// It waits for no server.
  instance_report report();
  /// Pauses the listeners that the fleet holds, and resumes the others.
  void obey_fleet();
  /// Of a group that has been forgotten.
  void drop_counts(const std::string& destination, const std::string& group);
  /// The root supervisor has given up.
  bool failed() const { return failed_; }

private:
  struct registered {
    std::shared_ptr<dispatcher> work;
    std::function<void(handling&)> handler; // Until it is started.
    std::string id;
  };

  shared_state::host state_host();
  void finish_work();
  void launch(std::vector<registered> starting);
  void begin(std::vector<registered> starting);
  receiver_setup receiving();
  void start_inbox();
  void spawn(const registered& starting);
  void retire(dispatcher& work, const std::string& id);
  /// Of ended listeners, keeps only their counts.
  void retire_counts();
  std::string free_id(const std::string& name);
  std::vector<std::shared_ptr<dispatcher>> all_listeners();
  void close_queues(const std::string& why);
  void fail(const std::string& why);

  group_roster roster_;
  std::mutex mutex_;
  std::list<registered> listeners_;
  listener_totals ended_; // Of those that have left the list.
  const timestamp made_at_ = wall_now();
  bool held_to_learn_ = fleet.is_learning(); // Which is no pause to report.
  bool started_ = false;
  std::atomic<bool> running_ = false;
  std::once_flag delayer_started_;
  std::once_flag inbox_started_;
  std::atomic<bool> stop_requested_ = false;
  std::atomic<bool> failed_ = false;
  std::unique_ptr<supervision_tree> tree_;
  stop_pipe stop_pipe_;
};

} // namespace mailroom::detail
