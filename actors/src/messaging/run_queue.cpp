#include "messaging/run_queue.hpp"

namespace mailroom::detail {

void job_list::push_back(job& added) {
  added.next = nullptr;
  (size_++ == 0 ? first_ : last_->next) = &added;
  last_ = &added;
}

void job_list::push_front(job& added) {
  added.next = std::exchange(first_, &added);
  if (size_++ == 0)
    last_ = &added;
}

job& job_list::pop_front() {
  --size_;
  return *std::exchange(first_, first_->next);
}

void run_queue::take(transports::credit most, std::vector<job*>& batch) {
  ++batches_;
  std::size_t bytes = 0;
  const auto fits = [&](const job_list& from) {
    return !from.empty() && batch.size() < most.messages &&
           (batch.empty() || (!batch.front()->runs_alone && !from.front().runs_alone &&
                              bytes + from.front().decompressed_size <= most.bytes));
  };
  const auto add = [&](job& taken) {
    bytes += taken.decompressed_size;
    batch.push_back(&taken);
  };
  while (fits(queue_)) {
    auto& next = queue_.pop_front();
    if (!enter_lane(next))
      continue;
    add(next);
    while (next.lane != nullptr && fits(next.lane->waiting))
      add(promote(*next.lane));
  }
}

/// False if the job has to wait there. One batch may hold several messages of a key, in order.
bool run_queue::enter_lane(job& next) {
  if (next.lane == nullptr) {
    const auto key = next.body().key();
    if (key.empty())
      return true;
    auto& shared = lanes_[std::string{key}];
    if (shared.owners > 0 && (shared.batch != batches_ || !shared.waiting.empty())) {
      shared.waiting.push_back(next);
      ++in_lanes_;
      return false;
    }
    ++shared.owners;
    next.lane = &shared;
  }
  next.lane->batch = batches_;
  return true;
}

job& run_queue::promote(lane& from) {
  auto& next = from.waiting.pop_front();
  --in_lanes_;
  ++from.owners;
  next.lane = &from;
  return next;
}

void run_queue::put_back(job& taken) {
  if (taken.lane == nullptr)
    return queue_.push_front(taken);
  taken.lane->waiting.push_front(taken);
  ++in_lanes_;
  leave(taken);
}

void run_queue::leave(job& taken) {
  auto* left = std::exchange(taken.lane, nullptr);
  if (left == nullptr || --left->owners > 0)
    return;
  if (left->waiting.empty())
    lanes_.erase(std::string{taken.body().key()});
  else
    queue_.push_front(promote(*left));
}

std::vector<job*> run_queue::drain() {
  std::vector<job*> all;
  all.reserve(queue_.size() + std::exchange(in_lanes_, 0));
  while (!queue_.empty())
    all.push_back(&queue_.pop_front());
  for (auto& [key, each] : lanes_)
    while (!each.waiting.empty())
      all.push_back(&each.waiting.pop_front());
  return all;
}

} // namespace mailroom::detail
