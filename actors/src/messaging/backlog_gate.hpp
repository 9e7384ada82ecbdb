#pragma once

#include "connections/request_queue.hpp"

#include <mailroom/error.hpp>

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

namespace mailroom::detail {

/// Holds this process's sends to one destination under its max-backlog. One look at the broker
/// gives an allowance, which all threads draw on until it is used up or stale.
class backlog_gate : public std::enable_shared_from_this<backlog_gate> {
public:
  /// `setting` is the name under which the limit was given.
  backlog_gate(request_queue& admin, std::string destination, std::string setting,
               std::int64_t limit);

  /// Waits its turn for room, and returns how many may be sent: from 1 to `wanted`. Throws
  /// unavailable at the deadline, and usage_error if the broker cannot tell its backlog.
  std::size_t enter(std::size_t wanted, instant deadline);
  /// Of one message, with no waiting for room. `then` gets null once it may be sent. It is called
  /// at once, or when a look at the broker has ended.
  void try_enter(std::function<void(const std::exception_ptr&)> then);
  /// These many that entered are in the broker now, or have failed.
  void leave(std::size_t count);

private:
  struct reading;
  class place_in_line;

  std::int64_t room(instant now) const;
  std::size_t admit(std::size_t wanted, std::int64_t available);
  void look(std::unique_lock<std::mutex>& lock);
  void record(const reading& seen, std::int64_t left_before, std::exception_ptr failure);
  void answer_askers(std::unique_lock<std::mutex>& lock);
  overloaded no_room(std::string_view lead) const;
  [[noreturn]] void give_up() const;

  request_queue& admin_;
  const std::string destination_;
  const std::string setting_;
  const std::int64_t limit_;

  std::mutex mutex_;
  std::list<std::condition_variable> line_; // Only the first asks the broker.
  std::int64_t wanted_in_line_ = 0;
  std::list<std::function<void(const std::exception_ptr&)>> askers_;

  // Running totals of messages.
  std::int64_t entered_ = 0;
  std::int64_t left_ = 0;
  std::int64_t may_enter_ = 0;

  bool looking_ = false;
  bool answering_ = false;
  instant stale_at_{};
  instant next_look_at_{};
  int looks_in_vain_ = 0;
  std::int64_t backlog_ = 0;
  std::string slowest_group_;  // Empty if there is no group.
  std::exception_ptr failure_; // Of the last look.
  instant failed_at_{};
};

} // namespace mailroom::detail
