#pragma once

#include "client/admin.hpp"
#include "client/feed.hpp"
#include "group/window.hpp"

#include <condition_variable>
#include <mutex>

namespace mailroom::kafka {

/// One of a member's partitions.
struct slot {
  bool is_retry = false;
  int partition = 0;

  friend auto operator<=>(const slot&, const slot&) = default;
};

/// Where a listener and its member's thread meet: the member's partitions, under one lock.
class desk {
public:
  desk(const options& from, std::string destination, transports::waker wake);

  // For the listener.

  transports::exchange_reply exchange(const transports::exchange_request& request);
  /// Waits for the commit that the exchange needs, and takes out of the reply what was lost
  /// meanwhile. False at the deadline.
  bool confirm(const transports::exchange_request& request, transports::exchange_reply& reply,
               instant deadline);
  /// For a reply that the listener will never see.
  void take_back(const transports::exchange_reply& reply);
  /// Returns to the group what has not been renewed.
  void lapse();

  // For the member.

  /// Goes on with a partition that we had before, if nobody has committed since.
  bool resume(slot which, const std::optional<commit>& found);
  void adopt(slot which, window fresh, std::optional<commit> found);
  void keep_only(const std::set<slot>& kept);
  bool has(slot which);
  /// Whether the feed is where the partition's window needs it.
  bool is_reading(slot which);
  /// Only while it is open are messages delivered, and commits waited for.
  enum class phase { closed, open, draining };
  void enter(phase next);
  bool is_busy();
  /// Whether the listener has been paused, with nothing in hand, since before this time.
  bool has_rested_since(instant time);

  bool has_room(bool is_retry);
  void add(bool is_retry, std::span<arrival> arrived);
  std::int64_t position(slot which);
  std::int64_t cut_to(slot which, std::int64_t start, bool is_loss);
  /// Starts and stops partitions of the feed, as their windows need.
  void steer(bool is_retry, feed& source);
  /// Returns when it is next needed, and wakes the listener if there is work.
  instant pass_time();

  std::vector<window::move> take_moves();
  void end_moves(std::span<const window::move> ended, const std::vector<bool>& stored);

  struct pending_commit {
    std::map<slot, commit> changes;
    std::int64_t serial = 0;
  };
  /// When the next is due.
  instant commit_at();
  pending_commit start_commit(std::size_t most_bytes, bool is_last);
  void end_commit(const pending_commit& ended, bool succeeded);
  std::map<slot, std::int64_t> committed_offsets();

private:
  struct share {
    window records;
    std::optional<commit> committed;
    bool has_spoken = false; // The feed has given a record, or said that there is none.
    bool is_clogged = false;
  };

  window* window_of(const transports::receipt& receipt);
  bool holds(const transports::receipt& receipt);
  void fetch(transports::credit left, transports::exchange_reply& reply);
  void note_changes();
  bool offers() const;
  bool is_warming_up() const;
  std::size_t unheld_bytes(bool is_retry) const;

  const duration lease_;
  const std::string destination_;
  const transports::waker wake_;
  const instant warm_by_;

  std::mutex mutex_;
  std::condition_variable committed_;
  std::map<slot, share> shares_;
  phase phase_ = phase::closed;
  slot served_last_;
  bool is_hungry_ = false;
  std::optional<instant> paused_at_;
  std::vector<window::move> moves_;
  instant commit_at_ = instant::max();
  std::int64_t serial_needed_ = 0;
  std::int64_t serial_committed_ = 0;
};

} // namespace mailroom::kafka
