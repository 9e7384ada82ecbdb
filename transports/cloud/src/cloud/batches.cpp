#include "cloud/batches.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace mailroom::cloud {
namespace {

constexpr int few_rounds = 20;

struct batch {
  std::vector<entry*> members;
  std::size_t bytes = 0;
  bool closed = false;
};

/// A batch that fails entry by entry can let a lane's later entries pass one. So each gets a round
/// of its own, unless that would take long.
bool has_time_for_one_a_lane(const std::vector<entry*>& pending, duration round_trip, instant by) {
  std::map<std::pair<std::string_view, std::string_view>, std::int64_t> sizes;
  std::int64_t longest = 0;
  for (const auto* next : pending)
    if (!next->lane.empty())
      longest = std::max(longest, ++sizes[{next->target, next->lane}]);
  const auto spare = (by - steady_now()) / 4;
  return longest <= few_rounds && longest * round_trip <= spare;
}

/// The batches that can be under way together: no lane is in two of them.
std::vector<batch> next_round(const std::vector<entry*>& pending, const batch_rules& rules,
                              const std::set<const entry*>& suspects, bool one_a_lane) {
  using place = std::pair<std::string_view, std::string_view>;
  std::vector<batch> round;
  std::map<place, std::size_t> open;
  std::map<place, std::optional<std::size_t>> lanes; // Empty once the lane has to wait.
  for (auto* next : pending) {
    const bool alone = suspects.contains(next);
    const auto fits = [&](std::size_t index) {
      const auto& into = round[index];
      return !alone && !into.closed && into.members.size() < rules.most_entries &&
             into.bytes + next->bytes <= rules.most_bytes;
    };
    const place lane{next->target, next->lane};
    std::size_t chosen = round.size();
    if (const auto known = lanes.find(lane); known != lanes.end()) {
      auto& index = known->second;
      if (!index || one_a_lane || !fits(*index)) {
        index.reset();
        continue;
      }
      chosen = *index;
    } else {
      auto& latest = open.try_emplace(rules.mixes_lanes ? place{next->target, {}} : lane, chosen)
                         .first->second;
      if (latest == round.size() || !fits(latest)) {
        latest = round.size();
        round.push_back({.closed = alone});
      }
      chosen = latest;
      if (!next->lane.empty())
        lanes.emplace(lane, chosen);
    }
    round[chosen].members.push_back(next);
    round[chosen].bytes += next->bytes;
  }
  return round;
}

} // namespace

void send_in_batches(gateway& to, std::span<entry> entries, const batch_rules& rules, instant by) {
  std::vector<entry*> pending;
  pending.reserve(entries.size());
  for (auto& next : entries)
    pending.push_back(&next);

  std::set<const entry*> suspects;
  const bool one_a_lane = rules.read && has_time_for_one_a_lane(pending, to.round_trip(), by);
  for (int failures = 0; !pending.empty();) {
    const auto round = next_round(pending, rules, suspects, one_a_lane);
    std::vector<call> calls;
    calls.reserve(round.size());
    for (const auto& next : round)
      calls.push_back(rules.call_for(next.members));
    const auto answers = to.ask_all(calls, by);

    const entry* failed = nullptr;
    for (std::size_t index = 0; index < round.size(); ++index) {
      const auto& members = round[index].members;
      const auto& got = answers[index];
      const auto& fields = got.value({trouble::missing, trouble::invalid});
      if (got.trouble == trouble::invalid && members.size() > 1) {
        // One bad entry spoils the request, and only singly do they show which.
        suspects.insert(members.begin(), members.end());
      } else if (got && rules.read) {
        rules.read(members, fields);
        if (const auto left = std::ranges::find(members, trouble::outage, &entry::trouble);
            left != members.end())
          failed = *left;
      } else {
        for (auto* next : members)
          std::tie(next->trouble, next->why) = std::tie(got.trouble, got.why);
      }
    }
    std::erase_if(pending, [](const entry* next) { return next->trouble != trouble::outage; });
    if (failed != nullptr)
      rest(http::request{}.retry_pace.after(++failures), by, failed->why);
  }
}

std::vector<bool> taken_of(std::span<const entry> entries) {
  std::vector<bool> taken;
  taken.reserve(entries.size());
  for (const auto& next : entries)
    taken.push_back(next.trouble == trouble::none);
  return taken;
}

} // namespace mailroom::cloud
