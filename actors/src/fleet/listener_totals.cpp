#include "fleet/listener_totals.hpp"

#include "fleet/send_tally.hpp"
#include "messaging/dispatcher.hpp"

#include <algorithm>

namespace mailroom::detail {

void listener_totals::add(dispatcher& work) {
  if (work.terms().group().temporary)
    return;
  const auto more = work.report();
  std::pair name{more.destination, more.group};
  if (more.concurrency == 0 && groups_.size() >= most_names_counted && !groups_.contains(name))
    name = {std::string{other_names}, std::string{other_names}};
  auto& sum = groups_.try_emplace(name, listener_report{name.first, name.second}).first->second;

  if (more.concurrency > 0)
    sum.paused = more.paused && (sum.paused || sum.concurrency == 0);
  sum.concurrency += more.concurrency;
  sum.running += more.running;
  for (const auto count :
       {&listener_stats::handled, &listener_stats::retried, &listener_stats::dead,
        &listener_stats::expired, &listener_stats::duplicates})
    sum.stats.*count += more.stats.*count;
  std::ranges::transform(sum.times.calls, more.times.calls, sum.times.calls.begin(), std::plus{});
  sum.times.total += more.times.total;
}

std::vector<listener_report> listener_totals::report() const {
  std::vector<listener_report> all;
  all.reserve(groups_.size());
  for (const auto& [name, sum] : groups_)
    all.push_back(sum);
  return all;
}

} // namespace mailroom::detail
