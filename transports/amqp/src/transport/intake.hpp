#pragma once

#include "transport/feed.hpp"

#include <set>

namespace mailroom::amqp {

/// A waker that the end of its connection can silence.
class bell {
public:
  explicit bell(transports::waker wake) : wake_{std::move(wake)} {}

  void ring(const std::string& destination);
  void silence();

private:
  std::mutex mutex_;
  transports::waker wake_;
};

/// The consuming side of a transport. A delivery is good only on the channel that brought it, so
/// this outlives the connections that mailroom opens and discards. Any thread may use it.
class intake {
public:
  intake(server& to, const layout& names) : broker_{to}, names_{names} {}

  void connect(instant deadline);
  void declare(std::span<const transports::group_spec> groups, instant deadline);
  std::vector<transports::exchange_reply>
  exchange(std::span<const transports::exchange_request* const> batch,
           const std::shared_ptr<bell>& caller, instant deadline);
  transports::upkeep maintain(instant deadline);

private:
  struct listener {
    std::unique_ptr<feed> source;
    std::shared_ptr<bell> caller;
    bool is_waiting = false;
    std::map<transports::receipt, std::size_t> lost; // To the fingerprint of its message.
    std::multiset<std::size_t> finished_late;
  };

  using group_key = std::tuple<std::string, std::string, bool>;

  std::unique_lock<std::timed_mutex> enter(instant deadline);
  void declare_now(std::span<const transports::group_spec> groups);
  void notice_loss(listener& of);
  void report(listener& of, const transports::exchange_request& request,
              transports::exchange_reply& reply);
  void prepare(listener& of, const transports::exchange_request& request);
  static void listen_for_end(listener& of, const std::string& destination);

  std::timed_mutex mutex_;
  client broker_;
  const layout& names_;
  std::map<group_key, std::string> queues_; // Of groups that were declared and are not yet read.
  std::map<std::shared_ptr<const transports::subscription>, listener> listeners_;
  std::int64_t feeds_made_ = 0;
  instant reconnect_at_{};
  instant tend_asked_until_{};
};

} // namespace mailroom::amqp
