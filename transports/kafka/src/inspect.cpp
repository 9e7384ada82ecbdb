#include "inspect.hpp"

#include "group/progress.hpp"
#include "layout.hpp"

#include <algorithm>

namespace mailroom::kafka {
namespace {

struct logs {
  offsets starts;
  offsets ends;
};

/// The records of a partition from an offset on.
std::int64_t count_from(const logs& all, const partition_id& where, std::int64_t offset,
                        const position_set& removed) {
  const auto start = all.starts.find(where);
  const auto first = std::max(offset, start == all.starts.end() ? 0 : start->second);
  const auto end = std::max(first, all.ends.at(where));
  return end - first -
         removed.count(position_of(where.number, first), position_of(where.number, end));
}

template <class Visit>
void each_partition(const logs& all, const std::string& topic, Visit visit) {
  for (auto next = all.ends.lower_bound({topic, 0});
       next != all.ends.end() && next->first.topic == topic; ++next)
    visit(next->first);
}

void add_figures(group_status& to, const logs& all, const std::string& topic,
                 const commits& of_group, const position_set& removed, bool can_lose) {
  each_partition(all, topic, [&](const partition_id& where) {
    const auto found = of_group.find(where);
    const bool is_known = found != of_group.end();
    const auto known =
        is_known ? progress::read(found->second.offset, found->second.metadata) : progress{0};
    *to.ready += known.counts.ready + count_from(all, where, known.counted_to, removed);
    *to.in_flight += known.counts.held;
    *to.waiting += known.counts.waiting;
    *to.expired += known.counts.expired;
    *to.lost += known.counts.lost;
    if (can_lose && is_known && all.starts.contains(where))
      *to.lost += std::max<std::int64_t>(all.starts.at(where) - known.counted_to, 0);
  });
}

/// By name, each with its stand-in's commits where it has none of its own.
std::map<std::string, commits> all_groups(client& by) {
  auto names = list_groups(by);
  std::ranges::sort(names);
  auto found = read_commits(by, names);
  std::map<std::string, commits> groups;
  for (std::size_t index = 0; index < names.size(); ++index)
    groups[std::string{without_stand_in(names[index])}].merge(found[index]);
  return groups;
}

} // namespace

std::vector<destination_status> inspector::inspect(client& by, std::string_view only,
                                                   instant deadline) {
  // Commits first, so that none is ahead of the ends that it is compared with.
  const auto groups = all_groups(by);
  auto topics = list_topics(by);
  const auto only_topic = only.empty() ? "" : topic_of(only);
  std::map<std::string, std::string> shown;
  for (const auto& [topic, partitions] : topics)
    if (auto name = destination_of(topic); name && (only.empty() || topic == only_topic))
      shown.emplace(std::move(*name), topic);
  // The name of a retry topic may hold only the start of its topic's.
  std::erase_if(
      topics, [&](const auto& next) { return !next.first.starts_with(only_topic.substr(0, 150)); });
  const logs all{starts_of(by, topics), ends_of(by, topics)};

  std::vector<destination_status> statuses;
  statuses.reserve(shown.size());
  const position_set none;
  for (const auto& [name, topic] : shown) {
    const auto& removed =
        topics.contains(removals_topic_of(topic)) && holds_dead_letters(name)
            ? removals_.try_emplace(topic, topic).first->second.refresh(by, deadline)
            : none;
    auto& status = statuses.emplace_back(destination_status{name, 0});
    each_partition(all, topic, [&](const partition_id& where) {
      *status.kept += count_from(all, where, 0, removed);
    });
    for (const auto& [group, of_group] : groups) {
      if (const auto first = of_group.lower_bound({topic, 0});
          first == of_group.end() || first->first.topic != topic)
        continue;
      auto& figures = status.groups.emplace_back(group_status{group, 0, 0, 0, {}, 0, 0});
      add_figures(figures, all, topic, of_group, removed, !holds_dead_letters(name));
      add_figures(figures, all, retry_topic_of(topic, group), of_group, none, false);
      if (figures.ready == 0 && figures.in_flight == 0)
        figures.oldest = duration::zero();
    }
  }
  return statuses;
}

} // namespace mailroom::kafka
