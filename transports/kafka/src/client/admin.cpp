#include "client/admin.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;

using code = rd_kafka_resp_err_t;
using metadata = owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy>;
using admin_options = owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy>;

constexpr auto no_error = RD_KAFKA_RESP_ERR_NO_ERROR;
constexpr auto no_topic = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;

/// What the cluster says while a topic or a coordinator is on its way.
bool is_settling(code error) {
  constexpr std::array codes{no_topic,
                             RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION,
                             RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC,
                             RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
                             RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
                             RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
                             RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
                             RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
                             RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS};
  return std::ranges::count(codes, error) > 0;
}

void rest(client& by) {
  std::this_thread::sleep_for(std::min(duration{by.time_left()}, 5ms));
}

template <class Subject>
constexpr bool is_for_coordinator = std::is_same_v<Subject, rd_kafka_ListConsumerGroupOffsets_t> ||
                                    std::is_same_v<Subject, rd_kafka_AlterConsumerGroupOffsets_t> ||
                                    std::is_same_v<Subject, rd_kafka_DeleteConsumerGroupOffsets_t>;

/// Requests that are under way together.
class requests {
public:
  explicit requests(client& by) : requests{by, by.get()} {}
  requests(client& by, rd_kafka_t* through)
      : by_{by}, through_{through}, queue_{rd_kafka_queue_new(through)} {}

  /// librdkafka takes each subject as an array of one.
  template <auto Send, auto Destroy, class Subject>
  requests& send(Subject* subject, void* mark = nullptr) {
    const owned<Subject, Destroy> owner{subject};
    Send(through_, &subject, 1, options(mark, is_for_coordinator<Subject>).get(), queue_.get());
    return *this;
  }

  requests& list_groups() {
    rd_kafka_ListConsumerGroups(through_, options(nullptr, false).get(), queue_.get());
    return *this;
  }

  event_handle answer() {
    for (;;)
      if (event_handle next{rd_kafka_queue_poll(queue_.get(), by_.short_wait())})
        return next;
  }

private:
  admin_options options(void* mark, bool for_coordinator) {
    // librdkafka aborts if it reaches a coordinator after it has timed out the request for it. So
    // it gets its longest timeout: `answer` keeps to the deadline, and the client is then
    // discarded.
    const int timeout = for_coordinator ? 3'600'000 : by_.time_left();
    admin_options made{rd_kafka_AdminOptions_new(through_, RD_KAFKA_ADMIN_OP_ANY)};
    rd_kafka_AdminOptions_set_request_timeout(made.get(), timeout, nullptr, 0);
    rd_kafka_AdminOptions_set_opaque(made.get(), mark);
    return made;
  }

  client& by_;
  rd_kafka_t* through_;
  queue_handle queue_;
};

code first_error(const rd_kafka_topic_partition_list_t* list) {
  for (const auto& next : items_of(list))
    if (next.err != no_error)
      return next.err;
  return no_error;
}

struct group_answer {
  code error;
  const rd_kafka_topic_partition_list_t* partitions = nullptr;
};

group_answer read_group(const event_handle& answer, auto groups_in) {
  if (const auto error = rd_kafka_event_error(answer.get()); error != no_error)
    return {error};
  std::size_t count = 0;
  const auto* group = groups_in(answer.get(), &count)[0];
  if (const auto* error = rd_kafka_group_result_error(group))
    return {rd_kafka_error_code(error)};
  const auto* partitions = rd_kafka_group_result_partitions(group);
  return {first_error(partitions), partitions};
}

std::pair<code, const char*> read_topic(const event_handle& answer, auto topics_in) {
  if (const auto error = rd_kafka_event_error(answer.get()); error != no_error)
    return {error, rd_kafka_event_error_string(answer.get())};
  std::size_t count = 0;
  const auto* topic = topics_in(answer.get(), &count)[0];
  return {rd_kafka_topic_result_error(topic), rd_kafka_topic_result_error_string(topic)};
}

/// With no name, of every topic.
metadata describe(client& by, const std::string& topic) {
  const auto only = topic.empty() ? nullptr : by.topic(topic);
  const rd_kafka_metadata_t* found = nullptr;
  by.check(rd_kafka_metadata(by.get(), only ? 0 : 1, only.get(), &found, by.time_left()),
           "look up topics");
  return metadata{found};
}

void create_topic(client& by, const std::string& topic, int partitions, const properties& given,
                  int replicas) {
  const auto& wanted = by.settings();
  if (!wanted.creates_topics)
    throw request_refused{fmt::format("'{}' has no topic '{}', and {} is false; create the topic",
                                      wanted.address().redacted, topic, create_setting)};
  auto config = given;
  if (replicas >= 3)
    config.emplace("min.insync.replicas", "2");
  config.emplace("max.message.bytes", std::to_string(wanted.largest_record));
  std::array<char, 256> why{};
  auto* made = rd_kafka_NewTopic_new(topic.c_str(), partitions > 0 ? partitions : -1, replicas,
                                     why.data(), why.size());
  const auto doing = fmt::format("create the missing topic '{}'", topic);
  if (made == nullptr)
    by.check(RD_KAFKA_RESP_ERR_INVALID_PARTITIONS, doing, why.data());
  for (const auto& [name, value] : config)
    rd_kafka_NewTopic_set_config(made, name.c_str(), value.c_str());
  const auto answer =
      requests{by}.send<rd_kafka_CreateTopics, rd_kafka_NewTopic_destroy>(made).answer();
  const auto [error, text] = read_topic(answer, rd_kafka_CreateTopics_result_topics);
  // Only a refusal tells the size of the cluster: its metadata leaves out the nodes that are down.
  if (error == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR && wanted.replicas == 0 && replicas > 1)
    create_topic(by, topic, partitions, given, replicas - 1);
  else if (error != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
    by.check(error, doing, text);
}

} // namespace

partition_list list_of(const commits& all) {
  partition_list list{rd_kafka_topic_partition_list_new(static_cast<int>(all.size()))};
  for (const auto& [where, next] : all) {
    auto& added = *rd_kafka_topic_partition_list_add(list.get(), where.topic.c_str(), where.number);
    added.offset = next.offset;
    if (!next.metadata.empty()) {
      added.metadata = ::strdup(next.metadata.c_str());
      added.metadata_size = next.metadata.size();
    }
  }
  return list;
}

commits commits_in(client& by, const rd_kafka_topic_partition_list_t* list) {
  by.check(first_error(list), "read a group's offsets");
  commits all;
  for (const auto& next : items_of(list))
    if (next.offset >= 0)
      all[{next.topic, next.partition}] = {
          next.offset, std::string{std::string_view{static_cast<const char*>(next.metadata),
                                                    next.metadata_size}}};
  return all;
}

int count_partitions(client& by, const std::string& topic) {
  const auto all = describe(by, topic);
  const auto& found = all->topics[0];
  if (!is_settling(found.err))
    by.check(found.err, fmt::format("use the topic '{}'", topic));
  return found.partition_cnt;
}

topic_sizes list_topics(client& by) {
  const auto found = describe(by, {});
  topic_sizes all;
  for (const auto& next : std::span{found->topics, static_cast<std::size_t>(found->topic_cnt)})
    if (next.partition_cnt > 0)
      all[next.topic] = next.partition_cnt;
  return all;
}

int ensure_topic(client& by, const std::string& topic, int partitions, const properties& config) {
  if (const auto count = count_partitions(by, topic); count > 0)
    return count;
  const int replicas = by.settings().replicas;
  create_topic(by, topic, partitions, config, replicas > 0 ? replicas : 3);
  for (;; rest(by)) {
    if (const auto count = count_partitions(by, topic); count > 0) {
      ends_of(by, {{topic, count}});
      return count;
    }
  }
}

void delete_topic(client& by, const std::string& topic) {
  const auto answer = requests{by}
                          .send<rd_kafka_DeleteTopics, rd_kafka_DeleteTopic_destroy>(
                              rd_kafka_DeleteTopic_new(topic.c_str()))
                          .answer();
  const auto [error, text] = read_topic(answer, rd_kafka_DeleteTopics_result_topics);
  if (error == no_topic)
    return;
  by.check(error, fmt::format("delete the topic '{}'", topic), text);
  // The brokers learn of it a moment after the controller.
  for (int looks = 0; looks < 100 && count_partitions(by, topic) > 0; ++looks)
    rest(by);
}

std::optional<std::size_t> record_limit(client& by, const std::string& topic) {
  const auto answer = requests{by}
                          .send<rd_kafka_DescribeConfigs, rd_kafka_ConfigResource_destroy>(
                              rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()))
                          .answer();
  if (rd_kafka_event_error(answer.get()) != no_error)
    return std::nullopt;
  std::size_t count = 0;
  const auto* resource = rd_kafka_DescribeConfigs_result_resources(answer.get(), &count)[0];
  const auto* entries = rd_kafka_ConfigResource_configs(resource, &count);
  for (const auto* entry : std::span{entries, count})
    if (rd_kafka_ConfigEntry_name(entry) == std::string_view{"max.message.bytes"})
      if (const auto* value = rd_kafka_ConfigEntry_value(entry))
        return std::strtoull(value, nullptr, 10);
  return std::nullopt;
}

offsets offsets_at(client& by, const topic_sizes& topics, timestamp time) {
  // Before the search, or a record that came between the two would be skipped.
  auto ends = time > timestamp{} && time < timestamp::max() ? ends_of(by, topics) : offsets{};
  auto found = search_offsets(by, topics, time);
  found.merge(ends);
  return found;
}

offsets search_offsets(client& by, const topic_sizes& topics, timestamp time) {
  const auto asked = time == timestamp::max() ? RD_KAFKA_OFFSET_END
                     : time <= timestamp{}    ? RD_KAFKA_OFFSET_BEGINNING
                                              : time.time_since_epoch().count();
  offsets found;
  for (auto left = topics; !left.empty(); rest(by)) {
    commits wanted;
    for (const auto& [topic, count] : left)
      for (int number = 0; number < count; ++number)
        wanted[{topic, number}] = {asked};
    const auto list = list_of(wanted);
    auto error = rd_kafka_offsets_for_times(by.get(), list.get(), by.time_left());
    error = error != no_error ? error : first_error(list.get());
    if (!is_settling(error)) {
      by.check(error, "look up offsets");
      for (const auto& next : items_of(list.get()))
        if (next.offset >= 0)
          found[{next.topic, next.partition}] = next.offset;
      break;
    }
    // One may have been deleted since it was listed.
    const auto existing = list_topics(by);
    std::erase_if(left, [&](const auto& next) { return !existing.contains(next.first); });
  }
  return found;
}

bool delete_before(client& by, const offsets& firsts_kept) {
  commits wanted;
  for (const auto& [where, offset] : firsts_kept)
    wanted[where] = {offset};
  const auto answer = requests{by}
                          .send<rd_kafka_DeleteRecords, rd_kafka_DeleteRecords_destroy>(
                              rd_kafka_DeleteRecords_new(list_of(wanted).get()))
                          .answer();
  return rd_kafka_event_error(answer.get()) == no_error &&
         first_error(rd_kafka_DeleteRecords_result_offsets(answer.get())) == no_error;
}

std::vector<std::string> list_groups(client& by) {
  const auto answer = requests{by}.list_groups().answer();
  by.check(rd_kafka_event_error(answer.get()), "list groups");
  std::size_t count = 0;
  const auto* errors = rd_kafka_ListConsumerGroups_result_errors(answer.get(), &count);
  if (count > 0)
    by.check(rd_kafka_error_code(errors[0]), "list groups");
  const auto* groups = rd_kafka_ListConsumerGroups_result_valid(answer.get(), &count);
  std::vector<std::string> names;
  names.reserve(count);
  for (const auto* next : std::span{groups, count})
    names.emplace_back(rd_kafka_ConsumerGroupListing_group_id(next));
  return names;
}

std::vector<commits> read_commits(client& by, std::span<const std::string> groups) {
  std::vector<commits> all(groups.size());
  if (groups.empty())
    return all;
  requests asking{by, by.for_group_offsets()};
  const auto ask = [&](commits& into) {
    asking.send<rd_kafka_ListConsumerGroupOffsets, rd_kafka_ListConsumerGroupOffsets_destroy>(
        rd_kafka_ListConsumerGroupOffsets_new(groups[&into - all.data()].c_str(), nullptr), &into);
  };
  std::ranges::for_each(all, ask);
  for (auto left = all.size(); left > 0;) {
    const auto answer = asking.answer();
    auto& into = *static_cast<commits*>(rd_kafka_event_opaque(answer.get()));
    const auto found = read_group(answer, rd_kafka_ListConsumerGroupOffsets_result_groups);
    if (is_settling(found.error)) {
      rest(by);
      ask(into);
      continue;
    }
    if (found.error != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED &&
        found.error != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND)
      by.check(found.error, "read a group's offsets");
    into = commits_in(by, found.partitions);
    --left;
  }
  return all;
}

bool write_commits(client& by, const std::string& group, const commits& all) {
  for (;; rest(by)) {
    const auto answer =
        requests{by}
            .send<rd_kafka_AlterConsumerGroupOffsets, rd_kafka_AlterConsumerGroupOffsets_destroy>(
                rd_kafka_AlterConsumerGroupOffsets_new(group.c_str(), list_of(all).get()))
            .answer();
    const auto error = read_group(answer, rd_kafka_AlterConsumerGroupOffsets_result_groups).error;
    if (error == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
        error == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS)
      return false;
    if (!is_settling(error)) {
      by.check(error, fmt::format("commit offsets of the group '{}'", group));
      return true;
    }
  }
}

void delete_commits(client& by, const std::string& group, const commits& all) {
  // A member that has just left still counts, until the others have rebalanced.
  const auto patience = steady_now() + std::min(duration{by.time_left() / 2}, duration{2s});
  for (;; std::this_thread::sleep_for(std::min(duration{by.time_left()}, 50ms))) {
    const auto answer =
        requests{by}
            .send<rd_kafka_DeleteConsumerGroupOffsets, rd_kafka_DeleteConsumerGroupOffsets_destroy>(
                rd_kafka_DeleteConsumerGroupOffsets_new(group.c_str(), list_of(all).get()))
            .answer();
    const auto error = read_group(answer, rd_kafka_DeleteConsumerGroupOffsets_result_groups).error;
    if (error == no_topic || error == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND)
      return;
    if (error != RD_KAFKA_RESP_ERR_GROUP_SUBSCRIBED_TO_TOPIC || steady_now() > patience)
      return by.check(error, fmt::format("forget the group '{}'", group));
  }
}

} // namespace mailroom::kafka
