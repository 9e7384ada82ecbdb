// The raw limit on Kafka: librdkafka's batch calls. Its step `empty` serves the runner.

#include "raw.hpp"

#include <fmt/core.h>
#include <librdkafka/rdkafka.h>

#include <array>
#include <span>
#include <stdexcept>
#include <thread>

namespace bench {

namespace {

constexpr const char* name = "bench"; // Of the topic and of the group.
constexpr int partitions = 4;
constexpr int timeout_ms = 30'000;
constexpr std::chrono::milliseconds rest{10};
constexpr std::size_t records_a_commit = 20'000;

using client = owner<rd_kafka_t, rd_kafka_destroy>;
using queue = owner<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using offsets = owner<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;
using properties = std::map<std::string, std::string>;

void check(rd_kafka_resp_err_t status) {
  if (status != RD_KAFKA_RESP_ERR_NO_ERROR)
    throw std::runtime_error{rd_kafka_err2str(status)};
}

client connect(rd_kafka_type_t type, const std::string& url, properties wanted) {
  wanted["bootstrap.servers"] = url.substr(url.rfind('/') + 1);
  wanted["log_level"] = "3";
  wanted["socket.nagle.disable"] = "true";
  std::array<char, 256> error{};
  auto* conf = rd_kafka_conf_new();
  // With no callback, a flush would look for its end only every 10 ms.
  if (type == RD_KAFKA_PRODUCER)
    rd_kafka_conf_set_dr_msg_cb(conf, [](rd_kafka_t*, const rd_kafka_message_t*, void*) {});
  for (const auto& [key, value] : wanted) {
    if (rd_kafka_conf_set(conf, key.c_str(), value.c_str(), error.data(), error.size()) != 0)
      throw std::runtime_error{error.data()};
  }
  client made{rd_kafka_new(type, conf, error.data(), error.size())};
  if (!made)
    throw std::runtime_error{error.data()};
  return made;
}

std::vector<std::string> topics_of(rd_kafka_t* asked) {
  const rd_kafka_metadata_t* found = nullptr;
  check(rd_kafka_metadata(asked, 1, nullptr, &found, timeout_ms));
  const owner<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> held{found};
  std::vector<std::string> names;
  for (const auto& topic : std::span(found->topics, found->topic_cnt)) {
    if (!std::string_view{topic.topic}.starts_with("__"))
      names.emplace_back(topic.topic);
  }
  return names;
}

/// One that an earlier run left behind would hold up the next run's group, on its clock.
void expect_no_members(rd_kafka_t* asked) {
  const rd_kafka_group_list* found = nullptr;
  check(rd_kafka_list_groups(asked, nullptr, &found, timeout_ms));
  const owner<const rd_kafka_group_list, rd_kafka_group_list_destroy> held{found};
  for (const auto& group : std::span(found->groups, found->group_cnt))
    expect_count(fmt::format("members of {}", group.group), group.member_cnt, 0);
}

/// Leaves one empty topic. The groups' offsets go with the old ones.
void empty(const std::string& url) {
  const auto admin = connect(RD_KAFKA_PRODUCER, url, {});
  const queue replies{rd_kafka_queue_new(admin.get())};
  const auto await_topics = [&](std::size_t count) {
    const owner<rd_kafka_event_t, rd_kafka_event_destroy> reply{
        rd_kafka_queue_poll(replies.get(), -1)};
    check(rd_kafka_event_error(reply.get()));
    while (topics_of(admin.get()).size() != count)
      std::this_thread::sleep_for(rest);
  };
  expect_no_members(admin.get());
  const auto old = topics_of(admin.get());
  for (std::size_t left = old.size(); left-- > 0;) {
    auto* deleted = rd_kafka_DeleteTopic_new(old[left].c_str());
    rd_kafka_DeleteTopics(admin.get(), &deleted, 1, nullptr, replies.get());
    rd_kafka_DeleteTopic_destroy(deleted);
    await_topics(left);
  }
  auto* created = rd_kafka_NewTopic_new(name, partitions, 1, nullptr, 0);
  rd_kafka_CreateTopics(admin.get(), &created, 1, nullptr, replies.get());
  rd_kafka_NewTopic_destroy(created);
  await_topics(1);
  // The topic is listed before the broker leads its partitions.
  for (std::int32_t partition = 0; partition < partitions; ++partition) {
    std::int64_t offset = 0;
    while (rd_kafka_query_watermark_offsets(admin.get(), name, partition, &offset, &offset,
                                            timeout_ms) != RD_KAFKA_RESP_ERR_NO_ERROR)
      std::this_thread::sleep_for(rest);
  }
}

class store {
public:
  explicit store(const std::string& url)
      : producer_{connect(RD_KAFKA_PRODUCER, url, {{"enable.idempotence", "true"}})},
        consumer_{connect(RD_KAFKA_CONSUMER, url,
                          {{"group.id", name},
                           {"auto.offset.reset", "earliest"},
                           {"enable.auto.commit", "false"},
                           // At either bound, fetching would rest for a second.
                           {"queued.min.messages", "10000000"},
                           {"queued.max.messages.kbytes", "2097151"}})} {
    check(rd_kafka_poll_set_consumer(consumer_.get()));
    left_ = unfinished();
  }

  void insert(std::size_t first, std::size_t end) {
    std::vector<std::string> payloads(end - first);
    std::vector<rd_kafka_message_t> records(end - first);
    for (std::size_t at = 0; at < records.size(); ++at) {
      payloads[at] = payload(first + at);
      records[at].payload = payloads[at].data();
      records[at].len = payloads[at].size();
    }
    // A partition a bulk makes it one request.
    const auto partition = static_cast<std::int32_t>(bulks_++ % partitions);
    rd_kafka_produce_batch(topic_.get(), partition, 0, records.data(),
                           static_cast<int>(records.size()));
    check(rd_kafka_flush(producer_.get(), timeout_ms));
  }

  bool exchange(tally& seen) {
    if (left_ == 0)
      return false;
    if (!fetched_) {
      const offsets topics{rd_kafka_topic_partition_list_new(1)};
      rd_kafka_topic_partition_list_add(topics.get(), name, RD_KAFKA_PARTITION_UA);
      check(rd_kafka_subscribe(consumer_.get(), topics.get()));
      fetched_.reset(rd_kafka_queue_get_consumer(consumer_.get()));
    }
    std::array<rd_kafka_message_t*, raw_batch_size> records{};
    const auto got = rd_kafka_consume_batch_queue(fetched_.get(), timeout_ms, records.data(),
                                                  std::min(left_, records.size()));
    expect_count("records fetched", got, std::min(left_, records.size()));
    for (auto* record : std::span(records).first(got)) {
      check(record->err);
      seen.mark(number_of({static_cast<const char*>(record->payload), record->len}));
      rd_kafka_message_destroy(record);
    }
    left_ -= got;
    if (left_ % records_a_commit == 0)
      check(rd_kafka_commit(consumer_.get(), nullptr, left_ > 0 ? 1 : 0));
    return true;
  }

  std::size_t unfinished() {
    const offsets committed{rd_kafka_topic_partition_list_new(partitions)};
    rd_kafka_topic_partition_list_add_range(committed.get(), name, 0, partitions - 1);
    check(rd_kafka_committed(consumer_.get(), committed.get(), timeout_ms));
    std::size_t lag = 0;
    for (const auto& next : std::span(committed->elems, partitions)) {
      std::int64_t first = 0;
      std::int64_t end = 0;
      check(rd_kafka_query_watermark_offsets(producer_.get(), name, next.partition, &first, &end,
                                             timeout_ms));
      lag += end - std::max(next.offset, first);
    }
    return lag;
  }

private:
  client producer_;
  client consumer_;
  owner<rd_kafka_topic_t, rd_kafka_topic_destroy> topic_{
      rd_kafka_topic_new(producer_.get(), name, nullptr)};
  queue fetched_;
  std::size_t bulks_ = 0;
  std::size_t left_ = 0;
};

step_table all_steps() {
  auto steps = raw_steps<store>();
  steps["empty"] = [](const request& asked) { return timed([&] { empty(asked.url); }); };
  return steps;
}

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, all_steps(), fmt::format("librdkafka {}", rd_kafka_version_str()));
}
