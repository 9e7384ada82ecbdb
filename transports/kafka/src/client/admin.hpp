#pragma once

// Requests about topics and groups. Each keeps to the client's deadline.

#include "client/client.hpp"

#include <compare>
#include <map>

namespace mailroom::kafka {

struct partition_id {
  std::string topic;
  int number = 0;

  friend auto operator<=>(const partition_id&, const partition_id&) = default;
};

struct commit {
  std::int64_t offset = 0;
  std::string metadata{};

  friend bool operator==(const commit&, const commit&) = default;
};

using offsets = std::map<partition_id, std::int64_t>;
using commits = std::map<partition_id, commit>;
/// The number of partitions, by name.
using topic_sizes = std::map<std::string, int, std::less<>>;

partition_list list_of(const commits& all);
/// Leaves out the partitions that have none.
commits commits_in(client& by, const rd_kafka_topic_partition_list_t* list);

/// Zero if there is no such topic.
int count_partitions(client& by, const std::string& topic);
topic_sizes list_topics(client& by);
/// Returns its number of partitions, once they all have leaders. Zero asks for the default number.
int ensure_topic(client& by, const std::string& topic, int partitions,
                 const properties& config = {});
void delete_topic(client& by, const std::string& topic);
/// Empty if we may not know.
std::optional<std::size_t> record_limit(client& by, const std::string& topic);

/// Of each partition, the first offset at or after a time. The extremes give its start and end.
offsets offsets_at(client& by, const topic_sizes& topics, timestamp time);
/// The same, less the partitions that have no record so late.
offsets search_offsets(client& by, const topic_sizes& topics, timestamp time);
inline offsets starts_of(client& by, const topic_sizes& topics) {
  return offsets_at(by, topics, timestamp::min());
}
inline offsets ends_of(client& by, const topic_sizes& topics) {
  return offsets_at(by, topics, timestamp::max());
}
/// False if we may not.
bool delete_before(client& by, const offsets& firsts_kept);

std::vector<std::string> list_groups(client& by);
/// For each group in turn. One that we may not see has none.
std::vector<commits> read_commits(client& by, std::span<const std::string> groups);
inline commits read_commits(client& by, const std::string& group) {
  return std::move(read_commits(by, {&group, 1}).front());
}
/// False if the group has members, for then only they may commit.
bool write_commits(client& by, const std::string& group, const commits& all);
void delete_commits(client& by, const std::string& group, const commits& all);

} // namespace mailroom::kafka
