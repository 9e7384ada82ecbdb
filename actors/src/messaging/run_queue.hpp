#pragma once

#include "messaging/job.hpp"

#include <unordered_map>
#include <vector>

namespace mailroom::detail {

/// Linked through the jobs themselves, so it allocates nothing.
class job_list {
public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  job& front() const { return *first_; }

  void push_back(job& added);
  void push_front(job& added);
  job& pop_front();

private:
  job* first_ = nullptr;
  job* last_ = nullptr;
  std::size_t size_ = 0;
};

/// The jobs of one key, while one of them is under way.
struct lane {
  int owners = 0;
  std::uint64_t batch = 0; // The last take() that its owners came from.
  job_list waiting;
};

/// Unstarted jobs in the order received. One whose key is under way steps aside into a lane, so it
/// holds up no other key.
class run_queue {
public:
  void push(job& added) { queue_.push_back(added); }
  /// Fills an empty batch. Its jobs own their keys until they leave.
  /// The bytes are those that compressed messages grow to, which their fetch could not count.
  void take(transports::credit most, std::vector<job*>& batch);
  /// A taken job runs next, and keeps its key meanwhile.
  void resume(job& taken) { queue_.push_front(taken); }
  /// A taken job goes back before all others of its key.
  void put_back(job& taken);
  /// A taken job is over, so the next of its key may run.
  void leave(job& taken);
  /// Empties the queue and the lanes. Each job must then leave.
  std::vector<job*> drain();

  std::size_t queued() const { return queue_.size(); }
  std::size_t in_lanes() const { return in_lanes_; }

private:
  bool enter_lane(job& next);
  job& promote(lane& from);

  job_list queue_;
  std::unordered_map<std::string, lane> lanes_;
  std::size_t in_lanes_ = 0;
  std::uint64_t batches_ = 0;
};

} // namespace mailroom::detail
