#pragma once

// Which topics and offsets stand for destinations and groups.

#include "client/admin.hpp"

#include <mailroom/transport.hpp>

namespace mailroom::kafka {

/// Throws usage_error for a name that could be taken for another.
std::string topic_of(std::string_view destination);
/// Empty for a topic that is Kafka's own or serves another.
std::optional<std::string> destination_of(std::string_view topic);
std::string retry_topic_of(std::string_view topic, std::string_view group);
std::string removals_topic_of(std::string_view topic);

/// For a topic that is to drop nothing by itself.
properties kept_for_good();
/// Each returns the number of partitions.
int ensure_destination(client& by, const std::string& destination);
int ensure_retry_topic(client& by, const std::string& topic, const std::string& group,
                       int partitions);

/// Only members can commit for a group that has any, so its start may be kept under this name.
std::string stand_in_of(std::string_view group);
std::string_view without_stand_in(std::string_view group);

commits of_topic(const commits& all, const std::string& topic);
/// Where a group is in a topic, or is to start. Empty if it does not exist there.
commits find_group(client& by, const std::string& topic, const std::string& group);
void declare_group(client& by, const transports::group_spec& group);
bool forget_group(client& by, std::string_view destination, const std::string& group);

/// Makes a reply channel, or has it last for another lease.
void keep_channel(client& by, const std::string& destination);
void drop_lapsed_channels(client& by);

} // namespace mailroom::kafka
