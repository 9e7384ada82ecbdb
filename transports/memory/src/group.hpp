#pragma once

#include "message_log.hpp"

#include <mailroom/detail/clock_watch.hpp>

#include <deque>
#include <list>
#include <map>
#include <unordered_map>

namespace mailroom::memory {

/// What one group still owes of a destination's messages, and who holds which.
class group {
public:
  group(message_log& log, const transports::group_spec& spec, timestamp abandoned_at);
  ~group();
  group(const group&) = delete;
  group& operator=(const group&) = delete;

  /// Takes up the message, unless it is for another group.
  void offer(message_log::slot& stored);

  /// Lease ids come from `last_lease`, which outlives the group. True if it freed work for peers.
  bool exchange(const transports::exchange_request& request, transports::exchange_reply& reply,
                std::int64_t& last_lease, timestamp now, duration lease_time);

  /// Returns due messages and lapsed leases, and lowers `next_due` to the next of them. True if
  /// there were any.
  bool move_due(timestamp now, std::optional<duration>& next_due);

  /// After a jump of the clock. Leases then end at `lease_end`.
  void realign(const detail::clock_watch::jump& jump, timestamp lease_end);

  bool has_work() const { return !fresh_.empty() || !ready_.empty(); }
  bool temporary() const { return temporary_; }
  bool abandoned(timestamp now) const { return temporary_ && now > abandoned_at_; }
  void keep_until(timestamp time) { abandoned_at_ = time; }
  group_status status(timestamp now) const;

private:
  struct entry {
    message_log::slot* stored;
    transports::history history{};
    bool heads_key = false;
    std::optional<timestamp> retry_at{}; // Of a retry that has to line up again.

    const message& body() const { return *stored->body; }
    std::optional<timestamp> due_at() const { return retry_at ? retry_at : body().due_at(); }
  };

  struct lease {
    timestamp until;
    std::vector<std::optional<entry>> entries; // Settled ones are empty.
    std::size_t unsettled = 0;
  };

  void settle(const transports::settlement& settled, transports::exchange_reply& reply,
              timestamp now);
  void finish(const entry& done, timestamp now);
  void fetch(transports::credit left, bool ordered, transports::exchange_reply& reply,
             std::int64_t id, timestamp now, duration lease_time);
  std::optional<entry> next(bool ordered, timestamp now);
  bool become_ordered();
  void sort_next_fresh(bool ordered, timestamp now);
  void line_up(const entry& item, timestamp now);
  void make_ready(const entry& item);
  template <class Visit>
  void each_unleased(Visit visit) const;

  message_log& log_;
  std::string name_;
  bool temporary_;
  timestamp abandoned_at_;
  bool ordered_ = false;

  std::deque<entry> fresh_; // Not looked at yet, in the order sent.
  std::size_t fresh_specials_ = 0;
  std::map<std::pair<int, std::int64_t>, entry> ready_; // By falling priority, then position.
  std::multimap<timestamp, entry> waiting_;
  std::unordered_map<std::string, std::list<entry>> behind_key_;
  std::unordered_map<std::int64_t, lease> leases_;
  std::int64_t expired_ = 0;
};

} // namespace mailroom::memory
