#include "group/landmarks.hpp"

namespace mailroom::kafka {

std::vector<int> landmarks::check(client& by) {
  const topic_sizes topic{{topic_, marks_.rbegin()->first + 1}};
  const auto now = wall_now() + duration{1};
  // First, or a log that was replaced between the two questions would pass.
  auto fresh = offsets_at(by, topic, now);
  if (fresh.empty())
    return {};
  // Only a record counts as proof: a leader that has been deposed knows an older end.
  const auto found = time_ == timestamp{} ? offsets{} : search_offsets(by, topic, time_);
  std::vector<int> lost;
  for (auto& [partition, mark] : marks_) {
    const partition_id which{topic_, partition};
    if (found.contains(which) && found.at(which) < mark)
      lost.push_back(partition);
    mark = fresh[which];
  }
  time_ = now;
  lacks_some_ = false;
  return lost;
}

} // namespace mailroom::kafka
