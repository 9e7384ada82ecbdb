#pragma once

#include "cast.hpp"

#include "messaging/job.hpp"

namespace simulation {

using mailroom::detail::job;
namespace transports = mailroom::transports;

/// How one run of a handler ended for one message, as the handler saw it.
struct ending {
  bool succeeded = false;
  bool blamed = false; // It failed or timed out, and no other message shares the blame.
  bool rejected = false;
  std::optional<duration> postponed{};
};

/// Sees what the handlers do and what the broker is told, and holds both to the delivery rules.
class referee {
public:
  referee(world& sim, const plan& planned);

  // At the broker.
  void fetched(listener_status* by, int group, const transports::leased_message& leased);
  /// `holds` is false if the lease had passed on, so that the broker ignores the settlement.
  void settled(const transports::settlement& said, bool holds);
  void published(const mailroom::message& stored);
  void clock_jumped_ahead() { jumped_at_ = sim_.now(); }

  // In the processes.
  void call_began(std::span<job* const> batch);
  void run_ended(const job& over, const ending& how);
  void drained(const listener_status& listener);

  /// Such as `g1:7`.
  const std::string& name_of(const job& held) { return deliveries_.at(held.leased.receipt).name; }
  /// How often the job's group has begun its message.
  int runs_of(const job& held) { return deliveries_.at(held.leased.receipt).of->runs; }
  bool all_finished() const { return unfinished_ == 0; }
  std::string first_unfinished() const;

private:
  struct delivery;

  /// One message in one group.
  struct duty {
    int group;
    int message;
    int attempt = 1;
    int runs = 0;
    duration not_before{};
    const delivery* latest = nullptr;
    bool is_dead_letter = false;
    bool finished = false;
  };

  struct delivery {
    std::string name;
    duty* of;
    listener_status* holder; // Null if the answer to the fetch was lost.
    int number;
    transports::history history;
    duration fetched_at;
    const job* running = nullptr;
    bool began = false;
    bool on_trial = false;
    bool in_shutdown = false;
    bool settled = false;
    ending ended{};
  };

  void check_start(const delivery& begun);
  void check_beside(const delivery& begun, const delivery& other);
  void check_order(const delivery& begun);
  void check_takeover(const delivery& old);
  void check_done(const delivery& over, const transports::settlement& said);
  void check_retry(const delivery& over, const transports::settlement& said);
  void check_release(const delivery& over, const transports::settlement& said);
  void check_not_hoarded(const delivery& held);
  bool clock_jumped_since(const delivery& held) const { return jumped_at_ >= held.fetched_at; }
  bool is_undisturbed(const delivery& held) const;
  const planned_message& message_of(const delivery& held) const;
  const mailroom::listen_options& options_of(const delivery& held) const;

  world& sim_;
  const plan& plan_;
  std::vector<std::vector<duty>> duties_; // By group and message.
  std::map<transports::receipt, delivery> deliveries_;
  std::vector<delivery*> running_;
  std::map<std::pair<const listener_status*, std::string>, int> last_begun_; // Of each key.
  std::vector<const listener_status*> sole_holder_;                          // Of each group.
  std::vector<bool> is_shared_;
  std::vector<int> replies_; // To each message.
  std::size_t unfinished_;
  duration jumped_at_ = duration::min();
};

} // namespace simulation
