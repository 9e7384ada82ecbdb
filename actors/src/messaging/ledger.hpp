#pragma once

#include "messaging/dispatcher.hpp"
#include "messaging/failure_log.hpp"

namespace mailroom::detail {

struct reply_batch {
  std::int64_t ticket;
  transports::publication replies;
};

struct replies_outcome {
  std::int64_t ticket;
  std::exception_ptr failure; // Of them all.
  std::vector<transports::refusal> refused;
};

/// One suspect at a time in the whole process, so that a death can be laid at its door.
inline std::atomic_flag trial_in_this_process;

/// Every message that a listener holds, and what the broker has yet to be told of it. Only the
/// listener's actor uses it, and a restarted one carries on from it.
class ledger {
public:
  explicit ledger(std::shared_ptr<dispatcher> work,
                  std::atomic_flag& trial_under_way = trial_in_this_process);
  ~ledger();
  ledger(const ledger&) = delete;
  ledger& operator=(const ledger&) = delete;

  dispatcher& work() { return *work_; }
  std::size_t held() const { return held_.messages; }
  /// Cuts a number of messages to what may still be held.
  transports::credit credit_for(std::size_t wanted) const;

  void add(transports::exchange_reply& fetched, instant asked_at);
  void check_clocks(instant now);
  void renew_soon() { renewal_due_ = doubted_ = true; }
  void abandon() { work_->abandon(open_); }

  /// Fills in settlements, a trial and renewals. No other report may be unconfirmed.
  void report(transports::exchange_request& request, instant now);
  void confirm_report(std::vector<transports::receipt> lost, instant asked_at);
  /// The unconfirmed report will never be answered, so the next one repeats it.
  void forget_report();

  /// The dead letters to write now, unless others are being written or have just failed to be.
  std::optional<transports::publication> dead_letters(instant now);
  /// Any that were refused are left for dead_letters_failed().
  void dead_letters_written(const std::vector<transports::refusal>& refused);
  void dead_letters_failed(instant retry_at);
  /// Gives back those that could not be written, for a peer to try.
  void release_dead_letters();
  bool has_dead_letters() const { return !to_bury_.empty() || !burying_.empty(); }

  /// The replies to send now, for each channel. A request is settled once its reply is sent.
  std::vector<reply_batch> replies();
  void replies_ended(const replies_outcome& ended);
  /// Those under way will never be reported, so they are sent again.
  void forget_replies() { to_answer_.splice(to_answer_.begin(), answering_); }

private:
  void judge_finished(instant now);
  void start_trial(transports::exchange_request& request);
  void end_trial();
  void answer_with_failure(job& request, std::string_view why) const;
  void release_dead_letter(job& unwritten);
  template <class Visit>
  void each_unsettled(Visit visit);
  instant lease_end(instant asked_at) const;

  std::shared_ptr<dispatcher> work_;
  const listener_terms& terms_;
  std::atomic_flag& trial_under_way_;
  failure_log log_;

  std::list<job> open_;
  std::list<job> to_bury_;
  std::list<job> burying_;
  std::list<job> to_answer_;
  std::list<job> answering_;
  std::list<job> to_settle_;
  std::list<job> settling_;
  transports::credit held_;

  job* on_trial_ = nullptr;
  bool trial_asked_ = false;
  bool renewal_due_ = false;
  bool doubted_ = false; // Since the last report was made, so its answer settles nothing.
  bool renewing_ = false;
  instant bury_at_{};
  std::int64_t last_ticket_ = 0;
};

} // namespace mailroom::detail
