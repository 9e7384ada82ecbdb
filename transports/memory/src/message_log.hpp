#pragma once

#include <mailroom/backend.hpp>

#include <deque>
#include <map>

namespace mailroom::memory {

/// The messages of one destination, each held once for all its groups.
class message_log {
public:
  struct slot {
    message body;
    timestamp stored_at;
    int owed_by = 0;      // Groups that have not finished it.
    bool read = false;    // A durable group has finished it.
    bool retired = false; // It stands in the retention queue.
    bool removed = false; // It stays only until no group refers to it.
  };
  using slots = std::map<std::int64_t, slot>;
  using handle = slots::iterator;

  explicit message_log(bool keeps_all) : keeps_all_{keeps_all} {}

  handle append(const message& body, timestamp now);
  /// One group no longer owes the message.
  void let_go(handle entry, bool read);
  void remove(std::int64_t position);
  /// Drops the finished messages that retention no longer keeps.
  void trim(const transports::terms& terms, timestamp now);

  transports::page browse(std::int64_t from) const;
  slots& all() { return slots_; }
  std::int64_t kept() const { return static_cast<std::int64_t>(slots_.size()) - removed_; }

private:
  void erase_if_removed(handle entry);

  bool keeps_all_;
  slots slots_;
  std::deque<handle> retired_;
  std::int64_t retired_bytes_ = 0;
  std::int64_t removed_ = 0;
  std::int64_t next_position_ = 0;
};

} // namespace mailroom::memory
