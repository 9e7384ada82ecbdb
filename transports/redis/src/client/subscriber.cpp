#include "client/subscriber.hpp"

#include "client/rest.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <utility>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

constexpr backoff reconnecting{.first = 20ms, .most = 2s};
constexpr auto connecting_time = 5s;
// After this much silence it sends PING, and after as much again it gives the link up.
constexpr auto patience = 2s;

} // namespace

subscriber::subscriber(server& whole, hearer heard, std::function<void()> lost)
    : server_{whole}, heard_{std::move(heard)}, lost_{std::move(lost)},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void subscriber::add(const std::string& channel) {
  const std::lock_guard lock{mutex_};
  if (channels_.insert(channel).second)
    order("SUBSCRIBE", channel);
}

void subscriber::remove(const std::string& channel) {
  const std::lock_guard lock{mutex_};
  if (channels_.erase(channel) > 0)
    order("UNSUBSCRIBE", channel);
}

/// The next link subscribes to all there is by then.
void subscriber::order(std::string_view command, const std::string& channel) {
  if (link_ == nullptr)
    return;
  orders_.emplace_back(command, channel);
  link_->interrupt();
}

void subscriber::use(link* current) {
  const std::lock_guard lock{mutex_};
  link_ = current;
  orders_.clear();
  for (const auto& channel : channels_)
    orders_.emplace_back("SUBSCRIBE", channel);
}

void subscriber::run(const std::stop_token& stop) {
  int failures = 0;
  do {
    std::unique_ptr<link> current;
    try {
      current = server_.enter(stop, steady_now() + connecting_time).link;
      use(current.get());
      listen(*current, failures);
    } catch (const needs_repair& cause) {
      if (failures == 0)
        log::warn(fmt::format("new messages are found only by polling: {}", cause.what()));
    } catch (const std::exception& cause) {
      if (!stop.stop_requested())
        log::debug(fmt::format("the subscriber reconnects: {}", cause.what()));
    }
    use(nullptr);
    if (lost_)
      lost_();
  } while (rest(stop, reconnecting.after(++failures)));
}

void subscriber::listen(link& from, int& failures) {
  bool pinged = false;
  for (auto limit = steady_now() + patience;;) {
    if (steady_now() >= limit) {
      if (std::exchange(pinged, true))
        from.time_out();
      limit = steady_now() + patience;
      from.queue({"PING"}, limit);
    }
    std::unique_lock lock{mutex_};
    const auto orders = std::exchange(orders_, {});
    lock.unlock();
    for (const auto& [command, channel] : orders)
      from.queue({command, channel}, limit);

    const auto news = from.listen(limit);
    for (const auto& next : news.each) {
      if (!checked(next, from.name()).items.empty() &&
          (next[0].text == "message" || next[0].text == "subscribe"))
        heard_(next[1].text,
               next[0].text == "message" ? std::optional{next[2].text} : std::nullopt);
      failures = 0;
      pinged = false;
      limit = steady_now() + patience;
    }
  }
}

} // namespace mailroom::redis
