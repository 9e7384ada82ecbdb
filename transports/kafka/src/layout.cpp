#include "layout.hpp"

#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom::kafka {
namespace {

// Stored names: never give one another meaning.
constexpr std::string_view colon = "--3a";
constexpr std::string_view retry_infix = ".retry.";
constexpr std::string_view removals_suffix = ".removed";
constexpr std::string_view stand_in_suffix = ".mailroom@start";
constexpr std::string_view any_channel_lease = "mailroom-channel:";
constexpr std::string_view channel_lease = "mailroom-channel:1:";

constexpr std::size_t longest_topic = 249;

std::string replaced(std::string_view text, std::string_view old_part, std::string_view new_part) {
  std::string result;
  for (auto at = text.find(old_part); at != text.npos; at = text.find(old_part)) {
    result.append(text.substr(0, at)).append(new_part);
    text.remove_prefix(at + old_part.size());
  }
  return result.append(text);
}

bool serves_another(std::string_view topic) {
  return fmt::format("{}.", topic).find(retry_infix) != topic.npos ||
         topic.ends_with(fmt::format("{}{}", dead_letter_suffix, removals_suffix));
}

void write_channel_lease(client& by, const std::string& topic) {
  const auto until = wall_now() + by.settings().lease;
  write_commits(
      by, topic,
      {{{topic, 0}, {0, fmt::format("{}{}", channel_lease, until.time_since_epoch().count())}}});
}

} // namespace

std::string topic_of(std::string_view destination) {
  auto topic = replaced(destination, ":", colon);
  const auto refuse = [&](std::string_view why) {
    throw usage_error{
        fmt::format("Kafka cannot have the destination '{}': {}; rename it", destination, why)};
  };
  if (destination.find(colon) != destination.npos)
    refuse(fmt::format("'{}' stands for ':' in a topic's name", colon));
  if (serves_another(topic))
    refuse("mailroom keeps topics with '.retry.' or '.dlq.removed' for itself");
  if (topic == "." || topic == "..")
    refuse("no topic may have that name");
  const auto longest = longest_topic - removals_suffix.size() -
                       (holds_dead_letters(topic) ? 0 : dead_letter_suffix.size());
  if (topic.size() > longest)
    refuse(fmt::format("with '{}' for each ':' it has over {} characters", colon, longest));
  return topic;
}

std::optional<std::string> destination_of(std::string_view topic) {
  if (topic.starts_with("__") || serves_another(topic) || is_reply_channel(topic))
    return std::nullopt;
  return replaced(topic, colon, ":");
}

std::string retry_topic_of(std::string_view topic, std::string_view group) {
  auto whole = fmt::format("{}{}{}", topic, retry_infix, group);
  if (whole.size() <= longest_topic && group.find(':') == group.npos)
    return whole;
  return fmt::format("{:.150}{}{:.70}-{:016x}", topic, retry_infix, replaced(group, ":", "-"),
                     detail::stable_hash(whole));
}

std::string removals_topic_of(std::string_view topic) {
  return fmt::format("{}{}", topic, removals_suffix);
}

properties kept_for_good() {
  return {{"retention.ms", "-1"}, {"retention.bytes", "-1"}, {"cleanup.policy", "delete"}};
}

int ensure_destination(client& by, const std::string& destination) {
  const auto topic = topic_of(destination);
  if (holds_dead_letters(destination))
    return ensure_topic(by, topic, 1, kept_for_good());
  return ensure_topic(by, topic,
                      is_reply_channel(destination) ? 1 : by.settings().partitions_of(destination));
}

int ensure_retry_topic(client& by, const std::string& topic, const std::string& group,
                       int partitions) {
  return ensure_topic(by, retry_topic_of(topic, group), partitions, kept_for_good());
}

std::string stand_in_of(std::string_view group) {
  return fmt::format("{}{}", group, stand_in_suffix);
}

std::string_view without_stand_in(std::string_view group) {
  return group.substr(0, group.rfind(stand_in_suffix));
}

commits of_topic(const commits& all, const std::string& topic) {
  return {all.lower_bound({topic, 0}), all.upper_bound({topic, std::numeric_limits<int>::max()})};
}

commits find_group(client& by, const std::string& topic, const std::string& group) {
  auto both = read_commits(by, std::array{group, stand_in_of(group)});
  both[0].merge(both[1]);
  return of_topic(both[0], topic);
}

void declare_group(client& by, const transports::group_spec& group) {
  const auto topic = topic_of(group.destination);
  const int partitions = ensure_destination(by, group.destination);
  ensure_retry_topic(by, topic, group.name, partitions);
  if (!find_group(by, topic, group.name).empty())
    return;

  const auto& start = by.settings().start;
  const bool follows_setting = group.from == timestamp::min();
  if (follows_setting && start == "none")
    throw needs_repair{fmt::format("the group '{}' has no offsets in '{}', and {} is none; declare "
                                   "the group from a time, or change that setting",
                                   group.name, topic, start_setting)};
  const auto from = follows_setting && start == "latest" ? timestamp::max() : group.from;
  commits starts;
  for (const auto& [where, offset] : offsets_at(by, {{topic, partitions}}, from))
    starts[where] = {offset};
  if (starts.empty() || write_commits(by, group.name, starts))
    return;
  try {
    write_commits(by, stand_in_of(group.name), starts);
  } catch (const request_refused&) {
    // A member that finds no offset starts at the earliest anyway.
    if (from != timestamp::min())
      throw;
  }
}

bool forget_group(client& by, std::string_view destination, const std::string& group) {
  const auto topic = topic_of(destination);
  bool existed = false;
  for (const auto& name : {group, stand_in_of(group)}) {
    if (const auto found = of_topic(read_commits(by, name), topic); !found.empty()) {
      delete_commits(by, name, found);
      existed = true;
    }
  }
  // Its offsets go with it.
  delete_topic(by, retry_topic_of(topic, group));
  return existed;
}

void keep_channel(client& by, const std::string& destination) {
  ensure_destination(by, destination);
  write_channel_lease(by, topic_of(destination));
}

void drop_lapsed_channels(client& by) {
  std::vector<std::string> channels;
  for (const auto& [topic, partitions] : list_topics(by))
    if (is_reply_channel(topic))
      channels.push_back(topic);
  const auto leases = read_commits(by, channels);
  for (std::size_t index = 0; index < channels.size(); ++index) {
    const auto found = leases[index].find({channels[index], 0});
    // Its owner is just making it, or died doing so.
    if (found == leases[index].end() || !found->second.metadata.starts_with(any_channel_lease))
      write_channel_lease(by, channels[index]);
    else if (found->second.metadata.starts_with(channel_lease) &&
             std::atoll(found->second.metadata.c_str() + channel_lease.size()) <
                 wall_now().time_since_epoch().count())
      delete_topic(by, channels[index]);
  }
}

} // namespace mailroom::kafka
