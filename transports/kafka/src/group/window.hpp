#pragma once

#include "group/sleepers.hpp"

#include <array>
#include <queue>
#include <unordered_map>
#include <unordered_set>

namespace mailroom::kafka {

/// The unfinished records of one partition that a member has read. It talks to no broker.
class window {
public:
  struct terms {
    bool ordered = false;
    bool moves_retries = false; // To the retry topic. Otherwise they wait here.
    /// Set for a partition of the retry topic: the memory for the records that are not due.
    std::optional<std::size_t> sleepers_bytes{};
  };

  /// A failed record on its way to the retry topic.
  struct move {
    transports::receipt receipt;
    message body;
    transports::history past;
    timestamp due;
  };

  /// `log_end` bounds what the last owner can have been running, in case it died.
  window(terms kept_to, progress stored, std::int64_t log_end);

  // Reading.

  /// Where the feed has to be.
  std::int64_t position() const { return rereading_ ? rereading_->first : next_; }
  /// True at first, and once after each jump of `position`.
  bool take_jump() { return std::exchange(jumped_, false); }
  /// Until then, what the feed gives is from the wrong place.
  bool has_jumped() const { return jumped_; }
  void add(std::int64_t offset, timestamp stored_at, transports::leased_message content);
  /// There is no record for us before this offset.
  void skip_to(std::int64_t offset);
  /// The log now starts here. Returns how many unfinished records went with what it dropped.
  std::int64_t cut_to(std::int64_t start, bool is_loss);
  /// It has yet to find again what the last owner left unfinished.
  bool is_restoring() const { return next_ < stored_.known_to; }
  std::size_t unheld_bytes() const { return unheld_bytes_; }

  // Delivering.

  bool offers() const;
  /// Only if it offers.
  transports::leased_message take(std::int64_t lease, instant until);
  bool holds(const transports::receipt& receipt) const;
  bool renew(const transports::receipt& receipt, instant until);
  /// Of a receipt that it holds.
  void settle(const transports::settlement& how, std::vector<move>& moves);
  void end_move(const move& ended, bool is_stored);
  /// Returns the next time at which there will be more to do.
  std::optional<timestamp> pass_time(timestamp now);
  void lapse(instant now);
  std::int64_t busy() const { return count(state::held) + count(state::moving); }

  // Committing.

  progress snapshot() const;
  enum class change { none, minor, vital };
  /// Since the last call. What follows a vital one must wait for its commit.
  change take_change() { return std::exchange(change_, change::none); }
  /// Its next delivery has to be preceded by a commit that marks the partition as owned.
  void disown() { claimed_ = false; }

private:
  enum class state { ready, parked, held, waiting, moving };

  struct entry {
    message body;
    transports::history past;
    timestamp due{};
    state is = state::parked;
    std::int64_t lease = 0;
    instant held_until{};
    std::int64_t next_of_key = -1;
  };
  using entry_map = std::map<std::int64_t, entry>;

  std::int64_t count(state which) const { return counts_[static_cast<std::size_t>(which)]; }
  void tally(const entry& of, int sign);
  void set_state(entry& of, state to);
  void note(change kind) { change_ = std::max(change_, kind); }
  bool restore(std::int64_t offset, transports::leased_message& content, timestamp& due);
  void open(std::int64_t offset, transports::leased_message content, timestamp due);
  void offer(entry_map::iterator place);
  void finish(entry_map::iterator place);
  void end_rereading();

  terms terms_;
  progress stored_; // Its runs are the last owner's. The rest is kept up to date.
  bool owner_died_;
  std::size_t next_run_ = 0;
  std::unordered_set<std::string> restored_keys_;

  std::int64_t next_;
  std::int64_t touched_to_; // None from here on has been delivered.
  entry_map entries_;
  std::array<std::int64_t, 5> counts_{};
  std::size_t unheld_bytes_ = 0;
  std::priority_queue<std::int64_t, std::vector<std::int64_t>, std::greater<>> ready_;
  std::priority_queue<turn, std::vector<turn>, std::greater<>> waiting_;
  std::unordered_map<std::string, std::int64_t> last_of_key_;
  std::optional<sleepers> sleepers_;
  std::optional<sleepers::stretch> rereading_;
  bool jumped_ = true;
  bool claimed_ = false;
  change change_ = change::none;
};

} // namespace mailroom::kafka
