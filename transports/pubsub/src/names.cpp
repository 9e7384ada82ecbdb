#include "names.hpp"

#include "cloud/text.hpp"

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace mailroom::pubsub::names {
namespace {

constexpr std::string_view fair_start = "m~";
constexpr std::string_view holder_mark = "~~held";
constexpr std::string_view watcher_mark = "~~watch-";
constexpr std::string_view side_mark = "~again";
constexpr std::string_view name_label = "mailroom-group-";
constexpr std::size_t longest_name = 255;
constexpr std::size_t bytes_a_label = 31;

std::string replaced(std::string text, char old, char with) {
  std::ranges::replace(text, old, with);
  return text;
}

std::string in_full(const transports::group_spec& group) {
  return topic(group.destination) + '~' + replaced(group.name, ':', '+');
}

bool fits(const transports::group_spec& group) {
  return in_full(group).size() + side_mark.size() <= longest_name;
}

} // namespace

std::string topic(const std::string& destination) {
  const bool starts_well = destination.size() >= 3 &&
                           std::isalpha(static_cast<unsigned char>(destination.front())) != 0 &&
                           !boost::istarts_with(destination, "goog");
  return std::string{starts_well ? "" : fair_start} + replaced(destination, ':', '+');
}

std::string destination_of(const std::string& topic) {
  const auto name =
      replaced(topic.substr(topic.starts_with(fair_start) ? fair_start.size() : 0), '+', ':');
  return name.find_first_of("~%") == std::string::npos && names::topic(name) == topic ? name : "";
}

std::string holder(const std::string& destination) {
  return topic(destination).append(holder_mark);
}

std::string subscription(const transports::group_spec& group) {
  // A reply channel has one group, whatever its name.
  const bool replies = is_reply_channel(group.destination);
  if (!group.temporary && !replies && fits(group))
    return in_full(group);
  return fmt::format("{:.200}{}{}", topic(group.destination),
                     group.temporary || replies ? watcher_mark : "~~",
                     cloud::digest(group.destination + '/' + (replies ? "" : group.name)));
}

std::string side(const transports::group_spec& group) {
  return subscription(group).append(side_mark);
}

bool is_group(std::string_view subscription) {
  return !subscription.ends_with(holder_mark) &&
         subscription.find(watcher_mark) == std::string::npos;
}

cloud::labels labels_for(const transports::group_spec& group) {
  cloud::labels parts;
  for (std::size_t start = 0; !fits(group) && start < group.name.size(); start += bytes_a_label)
    parts.emplace(fmt::format("{}{:02}", name_label, parts.size()),
                  boost::algorithm::hex_lower(group.name.substr(start, bytes_a_label)));
  return parts;
}

std::string group_of(const std::string& destination, const std::string& subscription,
                     const cloud::labels& labels) {
  std::string spelled;
  try {
    for (const auto& [name, part] : labels)
      if (name.starts_with(name_label))
        spelled += boost::algorithm::unhex(part);
  } catch (const boost::algorithm::hex_decode_error&) {
    return subscription;
  }
  if (!spelled.empty())
    return spelled;
  const auto ours = topic(destination) + '~';
  return subscription.starts_with(ours) ? replaced(subscription.substr(ours.size()), '+', ':')
                                        : subscription;
}

} // namespace mailroom::pubsub::names
