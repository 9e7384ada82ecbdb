#pragma once

#include <mailroom/backend.hpp>

#include <array>
#include <deque>
#include <map>

namespace mailroom::memory {

/// The messages of one destination, each held once for all its groups.
class message_log {
public:
  /// It stays in place until it is dropped, which is never while a group owes it.
  struct slot {
    std::optional<message> body; // Empty once dropped.
    std::int64_t position = 0;
    timestamp stored_at{};
    std::int64_t size = 0;
    int owed_by = 0;      // Groups that have not finished it.
    bool read = false;    // A durable group has finished it.
    bool retired = false; // It stands in the retention queue.
    bool removed = false; // It stays only until no group refers to it.
  };

  explicit message_log(bool keeps_all) : keeps_all_{keeps_all} {}

  slot& append(const message& body, timestamp now);
  /// One group no longer owes the message.
  void let_go(slot& held, bool read);
  void remove(std::int64_t position);
  /// Drops the finished messages that retention no longer keeps.
  void trim(const transports::terms& terms, timestamp now);

  /// Visits the messages kept from a position on, until `visit` returns false.
  void scan(std::int64_t from, const std::function<bool(slot&)>& visit);
  transports::page browse(std::int64_t from);
  std::int64_t kept() const { return kept_; }

private:
  static constexpr std::int64_t shelf_size = 128;

  /// Slots come and go a shelf at a time, since a node for each would cost more than all the rest.
  struct shelf {
    std::array<slot, shelf_size> slots;
    std::int64_t dropped = 0;
  };

  void drop(slot& held);

  bool keeps_all_;
  std::map<std::int64_t, shelf> shelves_; // By position / shelf_size.
  std::deque<slot*> retired_;
  std::int64_t retired_bytes_ = 0;
  std::int64_t kept_ = 0;
  std::int64_t next_position_ = 0;
};

} // namespace mailroom::memory
