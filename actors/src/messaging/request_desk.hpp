#pragma once

#include <mailroom/detail/send_call.hpp>
#include <mailroom/transport.hpp>

#include <atomic>
#include <map>
#include <mutex>
#include <set>

namespace mailroom::detail {

class dispatcher;

/// Sends an app's requests, and matches the replies that come to its one reply channel. The first
/// request opens the channel.
class request_desk {
public:
  explicit request_desk(runtime& owner) : owner_{owner} {}

  void start(std::string_view destination, std::string_view payload, const request_options& options,
             reply_callback then, patience waits);

  /// Fails the requests that are overdue, and says when the next one will be.
  std::optional<instant> expire();
  /// Fails every request that waits, and refuses later ones.
  void abandon(const std::string& why);
  /// Also removes the channel.
  void close(const std::string& why);

private:
  struct waiter {
    reply_callback then;
    std::string destination;
    duration timeout;
    instant deadline;
  };

  void open_channel();
  std::uint64_t enrol(waiter added);
  std::optional<waiter> take(std::uint64_t number);
  void fail(std::uint64_t number, const std::exception_ptr& failure);
  void declare_channel(std::uint64_t number);
  void accept(const message& reply);

  runtime& owner_;
  std::mutex opening_;
  std::shared_ptr<dispatcher> channel_;
  std::function<void()> wake_timer_;
  std::atomic<bool> declared_ = false;

  std::mutex mutex_;
  std::map<std::uint64_t, waiter> waiters_;
  std::set<std::pair<instant, std::uint64_t>> deadlines_;
  std::uint64_t last_number_ = 0;
  instant timer_rings_at_ = instant::max();
  std::optional<std::string> closed_;
};

} // namespace mailroom::detail
