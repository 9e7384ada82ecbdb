#pragma once

#include <mailroom/settings.hpp>
#include <mailroom/transport.hpp>

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

namespace mailroom::detail {

class send_tally;

/// Messages to publish, or else a call to make on the connection.
struct request {
  /// Runs on the connection's thread, so it must not block.
  using completion = std::function<void(std::exception_ptr, std::vector<transports::refusal>)>;

  transports::publication publication{};
  std::function<void(transports::connection&)> call{};
  completion done{};
  instant deadline{};
  std::size_t bytes = 0;
};

/// The bounded way in to a connection actor. It stands outside the actor, so that users' threads
/// can wait for room, and so that a restart drops nothing.
class request_queue {
public:
  /// `tally` hears what becomes of each publication.
  explicit request_queue(const settings& from, send_tally* tally = nullptr);

  /// Set once, before any request: wakes the actor.
  void on_work(std::function<void()> wake) { wake_ = std::move(wake); }
  duration timeout() const { return timeout_; }

  /// Never waits. For callers whose work in flight is bounded by other means.
  void push(request added);
  /// The request fails as unavailable if there is no room by its deadline.
  void push_when_room(request added);
  /// Never waits: with no room, the request fails as overloaded.
  void push_if_room(request added);
  /// Waits for the call to be made, and throws what it threw.
  void call(std::function<void(transports::connection&)> work);

  /// One call, or as many publications as one commit should carry. Empty ends the actor's turn.
  std::vector<request> take();
  void put_back(std::vector<request> taken);
  void complete(request& taken, const std::exception_ptr& failure,
                std::vector<transports::refusal> refused = {});
  /// Fails the requests that are past their deadline, and gives the next deadline.
  instant expire(const std::exception_ptr& failure);

  void wait_until_empty();
  /// Fails every request from now on.
  void close(const std::string& why);

  std::exception_ptr timed_out() const;

private:
  bool has_room() const { return messages_ < most_messages_ && bytes_ < most_bytes_; }
  void conclude(request& ended, const std::exception_ptr& failure,
                std::vector<transports::refusal> refused = {});
  void enqueue(std::unique_lock<std::mutex>& lock, request added);

  const duration timeout_;
  const std::size_t most_messages_;
  const std::size_t most_bytes_;
  send_tally* const tally_;
  std::function<void()> wake_;

  std::mutex mutex_;
  std::condition_variable completed_;
  std::deque<request> queued_;
  // These count taken requests too.
  std::size_t requests_ = 0;
  std::size_t messages_ = 0;
  std::size_t bytes_ = 0;
  bool actor_awake_ = false;
  std::exception_ptr closed_;
};

} // namespace mailroom::detail
