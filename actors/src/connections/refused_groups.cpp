#include "connections/refused_groups.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {

refused_groups::refused_groups(consumer_opener open, const group_roster& roster, duration timeout)
    : open_{std::move(open)}, roster_{roster}, timeout_{timeout} {}

instant refused_groups::retry_at() const {
  return cohorts_.front().tried_alone ? retry_at_ : steady_now();
}

void refused_groups::set_aside(std::span<const group_roster::entry> suspects,
                               const std::string& cause) {
  const auto all = roster_.entries(0, false);
  for (const auto& suspect : suspects) {
    cohort added{.cause = cause};
    for (const auto& [wanted, addition] : all)
      if (addition == suspect.addition &&
          wanted->group.destination == suspect.wanted->group.destination &&
          members_.insert(wanted).second)
        added.members.push_back(wanted);
    if (!added.members.empty())
      cohorts_.push_front(std::move(added));
  }
}

std::vector<std::string> refused_groups::try_again() {
  if (!link_)
    link_.emplace(child_ref{}, [this](instant deadline) { return open_(deadline, {}); });
  std::vector<std::string> cleared;
  for (; !empty(); cohorts_.pop_front()) {
    if (const auto began = steady_now(); !declare(cohorts_.front())) {
      // Refusals that are slow in coming must leave the other listeners most of the time.
      retry_at_ = std::max(link_->retry_at(), began + (steady_now() - began) * 5);
      cohorts_.splice(cohorts_.end(), cohorts_, cohorts_.begin());
      return cleared;
    }
    cleared.push_back(cohorts_.front().members.front()->group.destination);
    for (const auto& member : cohorts_.front().members)
      members_.erase(member);
  }
  link_.reset();
  return cleared;
}

bool refused_groups::declare(cohort& tried) {
  for (const auto& member : tried.members) {
    const std::shared_lock declaring{roster_.declaring};
    if (!roster_.has(member))
      continue;
    const auto& group = member->group;
    const auto failure = link_->use(steady_now() + timeout_, [&](transports::consumer& broker) {
      broker.declare({&group, 1});
    });
    if (!failure)
      continue;
    tried.cause =
        fmt::format("cannot declare {}/{}: {}", group.destination, group.name, text_of(failure));
    if (!std::exchange(tried.tried_alone, true))
      log::error(tried.cause);
    return false;
  }
  return true;
}

} // namespace mailroom::detail
