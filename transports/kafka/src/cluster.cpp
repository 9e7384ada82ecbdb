#include "cluster.hpp"

namespace mailroom::kafka {

cluster::~cluster() {
  // All at once, since each may wait for the broker.
  for (const auto& [which, next] : members_)
    next->leave();
}

cluster::waker_place cluster::add_waker(transports::waker wake) {
  const std::lock_guard lock{wakers_mutex_};
  return wakers_.insert(wakers_.end(), std::move(wake));
}

void cluster::remove_waker(waker_place place) {
  const std::lock_guard lock{wakers_mutex_};
  wakers_.erase(place);
}

void cluster::wake(const std::string& destination) {
  const std::lock_guard lock{wakers_mutex_};
  for (const auto& next : wakers_)
    if (next)
      next(destination);
}

std::shared_ptr<member> cluster::member_of(const listener& which) {
  const std::lock_guard lock{mutex_};
  const auto found = members_.find(which);
  return found == members_.end() ? nullptr : found->second;
}

std::shared_ptr<member> cluster::join(const listener& which) {
  const std::lock_guard lock{mutex_};
  if (barred_.contains({which->group.destination, which->group.name}))
    return nullptr;
  auto& joined = members_[which];
  const auto watch = watches_.find({which->group.destination, which->group.name});
  if (!joined)
    joined = std::make_shared<member>(options_, *which,
                                      watch == watches_.end() ? offsets{} : watch->second,
                                      [this](const std::string& name) { wake(name); });
  return joined;
}

void cluster::dismiss(const std::function<bool(const member&)>& matches, instant deadline) {
  std::vector<std::shared_ptr<member>> dismissed;
  {
    const std::lock_guard lock{mutex_};
    std::erase_if(leaving_, [](const auto& next) { return next->has_left_by({}); });
    std::erase_if(members_, [&](const auto& next) {
      if (!next.first.expired() && !matches(*next.second))
        return false;
      next.second->leave();
      dismissed.push_back(leaving_.emplace_back(next.second));
      return true;
    });
  }
  for (const auto& next : dismissed)
    next->has_left_by(deadline);
}

std::shared_ptr<void> cluster::bar(const std::string& destination, const std::string& group) {
  const auto place = [&] {
    const std::lock_guard lock{mutex_};
    return barred_.emplace(destination, group);
  }();
  return {nullptr, [this, place, destination](void*) {
            {
              const std::lock_guard lock{mutex_};
              barred_.erase(place);
            }
            wake(destination);
          }};
}

std::vector<std::shared_ptr<member>> cluster::members() {
  dismiss([](const member&) { return false; }, {});
  const std::lock_guard lock{mutex_};
  std::vector<std::shared_ptr<member>> all;
  all.reserve(members_.size());
  for (const auto& [which, next] : members_)
    all.push_back(next);
  return all;
}

bool cluster::has_watch(const transports::group_spec& group) {
  const std::lock_guard lock{mutex_};
  return watches_.contains({group.destination, group.name});
}

void cluster::add_watch(const transports::group_spec& group, offsets starts) {
  const std::lock_guard lock{mutex_};
  watches_.emplace(std::pair{group.destination, group.name}, std::move(starts));
}

bool cluster::remove_watch(std::string_view destination, std::string_view group) {
  const std::lock_guard lock{mutex_};
  return watches_.erase({std::string{destination}, std::string{group}}) > 0;
}

bool cluster::is_sweep_due() {
  const std::lock_guard lock{mutex_};
  if (steady_now() < sweep_at_)
    return false;
  sweep_at_ = steady_now() + options_.lease;
  return true;
}

} // namespace mailroom::kafka
