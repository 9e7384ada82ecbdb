#pragma once

// Stored names: never give one another meaning. No destination or group holds a `~` or a `+`.

#include "cloud/service.hpp"

namespace mailroom::pubsub::names {

/// Leaves room for what the names of its dead letters and subscriptions add.
inline constexpr std::size_t longest_destination = 230;

std::string topic(const std::string& destination);
/// Empty for a topic that is no destination.
std::string destination_of(const std::string& topic);

/// The subscription that keeps what no group was there for, or a destination's dead letters.
std::string holder(const std::string& destination);
std::string subscription(const transports::group_spec& group);
/// The topic, and its subscription, of one group's retries and replays.
std::string side(const transports::group_spec& group);

/// False for holders and watchers. Subscriptions that others made are groups too.
bool is_group(std::string_view subscription);
/// A group's name that is too long for its subscription's is spelled out in labels.
cloud::labels labels_for(const transports::group_spec& group);
std::string group_of(const std::string& destination, const std::string& subscription,
                     const cloud::labels& labels);

} // namespace mailroom::pubsub::names
