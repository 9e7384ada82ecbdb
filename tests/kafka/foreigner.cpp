#include "kafka/foreigner.hpp"

#include "support/deadline.hpp"

#include <librdkafka/rdkafka.h>

#include <array>
#include <cstring>
#include <random>
#include <span>
#include <stdexcept>
#include <thread>
#include <utility>

namespace mailroom::test {
namespace {

constexpr int timeout_ms = std::chrono::milliseconds{deadline}.count();

template <class Type>
auto own(Type* made, void (*destroy)(Type*)) {
  return std::unique_ptr<Type, void (*)(Type*)>{made, destroy};
}

void check(rd_kafka_resp_err_t code) {
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
    throw std::runtime_error{rd_kafka_err2str(code)};
}

void check(rd_kafka_error_t* error) {
  check(rd_kafka_error_code(own(error, rd_kafka_error_destroy).get()));
}

auto first_partition(const std::string& topic, int number = 0) {
  auto list = own(rd_kafka_topic_partition_list_new(1), rd_kafka_topic_partition_list_destroy);
  rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), number);
  return list;
}

template <class Subject>
auto ask(rd_kafka_t* client, auto send, Subject* subject, void (*destroy)(Subject*)) {
  const auto owner = own(subject, destroy);
  const auto queue = own(rd_kafka_queue_new(client), rd_kafka_queue_destroy);
  send(client, &subject, 1, nullptr, queue.get());
  auto answer = own(rd_kafka_queue_poll(queue.get(), -1), rd_kafka_event_destroy);
  check(rd_kafka_event_error(answer.get()));
  return answer;
}

foreigner::bytes bytes_at(const void* start, std::size_t size) {
  if (start == nullptr)
    return std::nullopt;
  return std::string{static_cast<const char*>(start), size};
}

} // namespace

foreigner::foreigner(properties given) {
  const char* port = std::getenv("SERVER_PORT");
  given.insert({{"bootstrap.servers", std::string{"127.0.0.1:"} + (port != nullptr ? port : "0")},
                {"log_level", "0"},
                {"allow.auto.create.topics", "false"},
                {"heartbeat.interval.ms", "200"},
                {"fetch.wait.max.ms", "50"},
                {"auto.offset.reset", "earliest"}});
  std::array<char, 256> why{};
  auto* conf = rd_kafka_conf_new();
  for (const auto& [name, value] : given)
    if (rd_kafka_conf_set(conf, name.c_str(), value.c_str(), why.data(), why.size()) != 0)
      throw std::runtime_error{why.data()};
  const auto type = given.contains("group.id") ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER;
  client_.reset(rd_kafka_new(type, conf, why.data(), why.size()), rd_kafka_destroy);
}

void foreigner::create(const std::string& topic, int partitions, const properties& config) {
  auto* made = rd_kafka_NewTopic_new(topic.c_str(), partitions, 1, nullptr, 0);
  for (const auto& [name, value] : config)
    rd_kafka_NewTopic_set_config(made, name.c_str(), value.c_str());
  ask(client_.get(), rd_kafka_CreateTopics, made, rd_kafka_NewTopic_destroy);
  for (int tries = 0; tries < timeout_ms / 10 && !has_topic(topic); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
}

void foreigner::drop(const std::string& topic) {
  ask(client_.get(), rd_kafka_DeleteTopics, rd_kafka_DeleteTopic_new(topic.c_str()),
      rd_kafka_DeleteTopic_destroy);
}

bool foreigner::has_topic(const std::string& topic) {
  const auto only =
      own(rd_kafka_topic_new(client_.get(), topic.c_str(), nullptr), rd_kafka_topic_destroy);
  const rd_kafka_metadata_t* found = nullptr;
  check(rd_kafka_metadata(client_.get(), 0, only.get(), &found, timeout_ms));
  return own(found, rd_kafka_metadata_destroy)->topics[0].partition_cnt > 0;
}

int foreigner::count_brokers() {
  const rd_kafka_metadata_t* found = nullptr;
  check(rd_kafka_metadata(client_.get(), 0, nullptr, &found, timeout_ms));
  return own(found, rd_kafka_metadata_destroy)->broker_cnt;
}

std::string foreigner::config_of(const std::string& topic, const std::string& name) {
  const auto answer = ask(client_.get(), rd_kafka_DescribeConfigs,
                          rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()),
                          rd_kafka_ConfigResource_destroy);
  std::size_t count = 0;
  const auto* entries = rd_kafka_ConfigResource_configs(
      rd_kafka_DescribeConfigs_result_resources(answer.get(), &count)[0], &count);
  for (const auto* entry : std::span{entries, count})
    if (rd_kafka_ConfigEntry_name(entry) == name)
      return rd_kafka_ConfigEntry_value(entry);
  return "";
}

std::int64_t foreigner::start_of(const std::string& topic) {
  std::int64_t start = 0;
  std::int64_t end = 0;
  check(
      rd_kafka_query_watermark_offsets(client_.get(), topic.c_str(), 0, &start, &end, timeout_ms));
  return start;
}

void foreigner::delete_before(const std::string& topic, std::int64_t offset) {
  const auto list = first_partition(topic);
  list->elems[0].offset = offset;
  ask(client_.get(), rd_kafka_DeleteRecords, rd_kafka_DeleteRecords_new(list.get()),
      rd_kafka_DeleteRecords_destroy);
}

std::pair<std::int64_t, std::string> foreigner::commit_of(const std::string& topic) {
  const auto list = first_partition(topic);
  check(rd_kafka_committed(client_.get(), list.get(), timeout_ms));
  const auto& found = list->elems[0];
  return {found.offset, bytes_at(found.metadata, found.metadata_size).value_or("")};
}

void foreigner::commit(const std::string& topic, std::int64_t offset, const std::string& metadata) {
  const auto list = first_partition(topic);
  list->elems[0].offset = offset;
  list->elems[0].metadata = ::strdup(metadata.c_str());
  list->elems[0].metadata_size = metadata.size();
  // The first commit of all waits for a coordinator, which a fetch of offsets does by itself.
  commit_of(topic);
  check(rd_kafka_commit(client_.get(), list.get(), 0));
}

void foreigner::send(const std::string& topic, const std::vector<record>& records) {
  const auto start = [](const bytes& of) { return of ? const_cast<char*>(of->data()) : nullptr; };
  const auto size = [](const bytes& of) { return of ? of->size() : 0; };
  for (const auto& next : records) {
    auto* headers = rd_kafka_headers_new(1);
    for (const auto& [name, value] : next.headers)
      rd_kafka_header_add(headers, name.c_str(), -1, start(value),
                          static_cast<ssize_t>(size(value)));
    check(rd_kafka_producev(
        client_.get(), RD_KAFKA_VTYPE_TOPIC, topic.c_str(), RD_KAFKA_VTYPE_PARTITION,
        next.partition, RD_KAFKA_VTYPE_KEY, start(next.key), size(next.key), RD_KAFKA_VTYPE_VALUE,
        start(next.value), size(next.value), RD_KAFKA_VTYPE_HEADERS, headers, RD_KAFKA_VTYPE_END));
  }
  check(rd_kafka_flush(client_.get(), timeout_ms));
}

void foreigner::send_in_transaction(const std::string& topic, const std::string& value,
                                    bool commits) {
  if (!std::exchange(has_transactions_, true))
    check(rd_kafka_init_transactions(client_.get(), timeout_ms));
  check(rd_kafka_begin_transaction(client_.get()));
  send(topic, {{value}});
  check(commits ? rd_kafka_commit_transaction(client_.get(), timeout_ms)
                : rd_kafka_abort_transaction(client_.get(), timeout_ms));
}

void foreigner::subscribe(const std::string& topic) {
  check(rd_kafka_subscribe(client_.get(), first_partition(topic, RD_KAFKA_PARTITION_UA).get()));
}

std::optional<foreigner::record> foreigner::poll() {
  const auto got = own(rd_kafka_consumer_poll(client_.get(), 20), rd_kafka_message_destroy);
  if (!got || got->err != RD_KAFKA_RESP_ERR_NO_ERROR)
    return std::nullopt;
  record read{
      bytes_at(got->payload, got->len), bytes_at(got->key, got->key_len), {}, got->partition};
  rd_kafka_headers_t* headers = nullptr;
  rd_kafka_message_headers(got.get(), &headers);
  for (std::size_t index = 0; headers != nullptr && index < rd_kafka_header_cnt(headers); ++index) {
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    rd_kafka_header_get_all(headers, index, &name, &value, &size);
    read.headers[name] = bytes_at(value, size);
  }
  return read;
}

std::vector<foreigner::record> foreigner::read(const std::string& topic, std::size_t count) {
  foreigner reader{{{"group.id", "foreign-" + std::to_string(std::random_device{}())}}};
  reader.subscribe(topic);
  std::vector<record> all;
  for (const auto limit = std::chrono::steady_clock::now() + deadline; all.size() < count;) {
    if (auto next = reader.poll())
      all.push_back(std::move(*next));
    if (std::chrono::steady_clock::now() > limit)
      throw std::runtime_error{"waited in vain for the records of " + topic};
  }
  return all;
}

} // namespace mailroom::test
