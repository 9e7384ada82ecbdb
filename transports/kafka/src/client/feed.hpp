#pragma once

#include "client/client.hpp"

#include <mailroom/envelope.hpp>

#include <set>

namespace mailroom::kafka {

/// A record, or news of its partition.
struct arrival {
  enum class kind { record, end, out_of_range };

  kind is = kind::record;
  int partition = 0;
  std::int64_t offset = 0;
  timestamp stored_at{};
  std::optional<transports::leased_message> content{};
};

/// Reads partitions of one topic, outside any group. It fetches only a little ahead.
/// After a throw it must be discarded.
class feed {
public:
  /// Any thread may call `stirred`, when there is something to read after there was nothing.
  feed(const options& from, std::string topic, std::string destination,
       std::function<void()> stirred = {});
  feed(const feed&) = delete;
  feed& operator=(const feed&) = delete;
  ~feed();

  client& link() { return client_; }
  const std::string& topic() const { return name_; }

  const std::set<int>& partitions() const { return started_; }
  /// Each drops what was fetched ahead.
  void start(int partition, std::int64_t offset);
  void stop(int partition);

  /// Null if there is none. It is good until the next call.
  arrival* next(int wait_ms = 0);

private:
  void fetch_from(int partition, std::int64_t offset);
  void take_queue(int wait_ms);
  void take(const rd_kafka_message_t& read);
  transports::leased_message stand_in_for(const rd_kafka_message_t& failure);
  transports::leased_message convert(const rd_kafka_message_t& from, timestamp stored_at);

  client client_;
  std::string name_;
  topic_handle topic_;
  queue_handle queue_;
  std::function<void()> stirred_;
  transports::envelope_reader reader_;
  std::set<int> started_;
  std::map<int, std::int64_t> fetched_from_;
  std::map<int, std::int64_t> damaged_at_; // In the present take, of which the rest is void.
  std::string foreign_id_;
  std::vector<arrival> taken_;
  std::size_t given_ = 0;
  std::exception_ptr failure_; // It may not pass through librdkafka.
  double queue_share_ = 0;     // How full the queue was. Its fetchers rest at 1.
  bool has_woken_ = false;
  double share_a_record_;
  double share_a_byte_;
};

} // namespace mailroom::kafka
