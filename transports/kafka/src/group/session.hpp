#pragma once

#include "client/producer.hpp"
#include "group/desk.hpp"
#include "group/landmarks.hpp"
#include "shelf.hpp"

namespace mailroom::kafka {

/// One stay in a group: it takes over partitions, fills their windows, commits, and hands them on.
/// A watcher's joins nothing, and has every partition. After a throw it must be discarded.
class session {
public:
  /// Only a watcher has `starts`. Any thread may call `stirred`, when a step is due.
  session(const options& from, const transports::subscription& wanted, const offsets& starts,
          desk& shared, std::function<void()> stirred);
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  /// Does what there is to do, and returns when the next step is due.
  instant step();
  /// Commits for the last time.
  void finish();

  bool has_read() const { return has_read_; }
  /// True if librdkafka has found all brokers down since the last call.
  bool take_outage();

private:
  /// Has a deadline of its own, and waits behind no fetch if there is a group.
  client& admin();
  feed& feed_of(bool is_retry) { return is_retry ? *retries_ : *records_; }
  partition_id id_of(slot which) const;
  window new_window(slot which, progress stored, std::int64_t log_end, std::size_t among) const;

  void serve_events(int wait_ms = 0);
  void take_over(const rd_kafka_topic_partition_list_t* assigned);
  void hand_over();
  void let_go(bool is_lost);
  void watch_all();

  bool pull(bool is_retry);
  void mend_position(slot which);
  void read_again(slot which, std::int64_t start);
  void check_landmarks();
  void store_retries();
  void commit_if_due();
  void start_commit(bool is_last);
  void end_commit(rd_kafka_event_t& result);
  void tidy_up();

  const options& options_;
  const transports::subscription& wanted_;
  const offsets& starts_;
  desk& desk_;
  std::function<void()> stirred_;
  const std::string topic_;
  const std::string retry_topic_;

  std::optional<client> group_;
  queue_handle events_;
  std::optional<feed> records_;
  std::optional<feed> retries_;
  std::optional<producer> producer_;
  std::optional<producer::outlet> outlet_;
  std::optional<removals> removals_;
  std::vector<arrival> arrived_;
  landmarks landmarks_{topic_};
  instant landmarks_at_{}; // When they were last checked.

  bool is_assigned_ = false;
  bool owes_answer_ = false; // To a rebalance.
  std::optional<instant> hand_over_by_;
  bool is_last_commit_ = false;
  instant forget_at_ = instant::max(); // The partitions that we had, if no assignment comes.
  std::optional<desk::pending_commit> committing_;
  std::size_t metadata_limit_ = 4096;
  duration beat_ = std::chrono::seconds{1};
  instant beat_at_{};
  instant tidy_at_{};
  offsets trimmed_;
  bool has_read_ = false;
  bool cannot_store_retries_ = false;
};

} // namespace mailroom::kafka
