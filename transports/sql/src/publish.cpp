#include "publish.hpp"

#include "group.hpp"

#include <map>

namespace mailroom::sql {

using namespace transports;

std::vector<refusal> publish(session& link, std::span<const publication* const> batch) {
  std::vector<refusal> refused;
  std::map<std::string, std::vector<record>> accepted;
  std::map<std::pair<std::string_view, std::string_view>, bool> groups;
  for (std::size_t outer = 0; outer < batch.size(); ++outer) {
    const auto& [destination, messages] = *batch[outer];
    auto& records = accepted[destination];
    for (std::size_t inner = 0; inner < messages.size(); ++inner) {
      if (auto why = link.refuses_size(messages[inner].packed().size())) {
        refused.push_back({outer, inner, std::move(*why)});
        continue;
      }
      if (const auto only = messages[inner].only_group(); !only.empty()) {
        const auto [exists, first] = groups.try_emplace({destination, only});
        if (first)
          exists->second = find_group(link, destination, only).has_value();
        if (!exists->second) {
          refused.push_back(missing_group(outer, inner, messages[inner]));
          continue;
        }
      }
      records.push_back(messages[inner]);
    }
  }
  for (const auto& [destination, records] : accepted) {
    auto locked = is_reply_channel(destination) ? lock_if_there(link, destination)
                                                : lock_destination(link, destination);
    if (!locked)
      continue;
    chunk_log{link, locked->id}.append(*locked, records);
    link.announce(destination);
  }
  return refused;
}

} // namespace mailroom::sql
