#pragma once

#include "client/admin.hpp"

namespace mailroom::kafka {

/// Tells a topic from a later one of its name, which librdkafka 2.0 cannot. In one log, the first
/// offset at or after a given time never falls. In a log that was begun after that time, it is 0.
class landmarks {
public:
  explicit landmarks(std::string topic) : topic_{std::move(topic)} {}

  /// For a partition that has been seen to hold records.
  void want(int partition) { lacks_some_ |= marks_.try_emplace(partition).second; }
  void drop(int partition) { marks_.erase(partition); }
  bool is_empty() const { return marks_.empty(); }
  bool lacks_some() const { return lacks_some_; }
  /// Sets them all anew. Returns the partitions that have lost theirs since the last call.
  std::vector<int> check(client& by);

private:
  std::string topic_;
  timestamp time_{};
  std::map<int, std::int64_t> marks_; // Of each partition, the first offset at or after that time.
  bool lacks_some_ = false;
};

} // namespace mailroom::kafka
