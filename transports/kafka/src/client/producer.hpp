#pragma once

#include "client/client.hpp"

#include <mailroom/transport.hpp>

#include <deque>

namespace mailroom::kafka {

/// No less than a message takes in a batch of its own.
std::size_t record_size(const record& outgoing);

/// Stores records with every replica's acknowledgement. After a throw it must be discarded.
class producer {
public:
  /// Where records go.
  struct outlet {
    topic_handle topic;
    std::size_t limit; // Of a batch of records, at the broker.
    std::string type_id{};
  };

  /// A record that the broker will never take, by its place among those added.
  using refusal = std::pair<std::size_t, std::string>;

  explicit producer(const options& from);
  producer(const producer&) = delete;
  producer& operator=(const producer&) = delete;
  ~producer();

  client& link() { return client_; }

  /// Of a topic that exists.
  outlet open(const std::string& topic);
  /// Returns its place.
  std::size_t add(const outlet& to, const record& outgoing, const transports::history& past = {});
  std::vector<refusal> finish();

private:
  struct report {
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR__IN_PROGRESS;
    const rd_kafka_topic_t* topic;
  };

  void flush();

  std::deque<report> reports_;
  std::size_t unflushed_bytes_ = 0;
  client client_;
  std::size_t largest_batch_;
};

} // namespace mailroom::kafka
