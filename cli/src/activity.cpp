#include "activity.hpp"

namespace mailroom::cli {

activity::by_name activity::counts_in(const instance_report& report) {
  by_name counts;
  for (const auto& next : report.senders)
    counts[{next.destination, ""}].sent = static_cast<double>(next.sent);
  for (const auto& next : report.listeners)
    counts[{next.destination, next.group}] = {
        .handled = static_cast<double>(next.stats.handled),
        .failed = static_cast<double>(next.stats.retried + next.stats.dead),
        .workers = next.concurrency};
  return counts;
}

void activity::update(const std::vector<instance_report>& instances) {
  auto before = std::exchange(instances_, {});
  for (const auto& report : instances) {
    auto& last = before[report.id];
    if (report.reported <= last.reported) {
      instances_.emplace(report.id, std::move(last));
      continue;
    }
    instance now{report.reported, counts_in(report)};
    const bool is_first = last.reported == timestamp{};
    const auto seconds = std::chrono::duration<double>{now.reported - last.reported}.count();
    for (const auto& [name, counted] : now.counts) {
      const auto& old = is_first ? counted : last.counts[name];
      now.rates[name] = {(counted.sent - old.sent) / seconds,
                         (counted.handled - old.handled) / seconds,
                         (counted.failed - old.failed) / seconds, counted.workers};
    }
    instances_.emplace(report.id, std::move(now));
  }
}

activity::figures activity::of(const std::string& destination, const std::string& group) const {
  figures sum;
  for (const auto& [id, each] : instances_) {
    if (const auto found = each.rates.find({destination, group}); found != each.rates.end()) {
      sum.sent += found->second.sent;
      sum.handled += found->second.handled;
      sum.failed += found->second.failed;
      sum.workers += found->second.workers;
    }
  }
  return sum;
}

} // namespace mailroom::cli
