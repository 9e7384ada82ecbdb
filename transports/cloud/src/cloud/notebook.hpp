#pragma once

#include "cloud/service.hpp"

#include <unordered_map>

namespace mailroom::cloud {

/// What a message's own headers cannot say, since it has come back without being written again.
struct note {
  transports::history past{};
  timestamp due{};
  int deliveries = 0;  // When this was true.
  bool shared = false; // It is among the queue's labels too.
};

/// Remembers the messages that one listener gave back as they were. Other processes learn of
/// attempts and trials from labels on the group's queue, which are few and slow to change, and so
/// are used only for those, and never waited for long.
class notebook {
public:
  explicit notebook(service& remote) : remote_{remote} {}

  /// Where the labels are. Without a queue, nothing is shared.
  void use(std::string queue) { queue_ = std::move(queue); }

  /// One for each.
  std::vector<note> recall(std::span<const parcel> arrived, instant by);
  void remember(const std::string& id, const note& written);
  void forget(const std::string& id, const note& last);
  /// Brings the labels up to date.
  void flush(instant by);

private:
  /// After a failure, work of that kind is left undone for a while. False if it was not done.
  template <class Work>
  bool if_possible(instant& rests_until, instant by, Work work);

  service& remote_;
  std::string queue_;
  std::unordered_map<std::string, note> own_;
  std::map<std::string, std::optional<note>> unwritten_;
  instant reads_rest_until_{};
  instant writes_rest_until_{};
  bool warned_ = false;
};

} // namespace mailroom::cloud
