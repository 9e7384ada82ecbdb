#pragma once

#include <mailroom/detail/payload.hpp>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace mailroom {

namespace detail {
class event_bus;
class event_handler;
} // namespace detail

/// A handle for any thread. The subscription runs on when its handles are gone.
class event_subscription {
public:
  event_subscription() = default;
  explicit event_subscription(std::shared_ptr<detail::event_handler> handler)
      : handler_{std::move(handler)} {}

  /// Once it has returned the handler is not running, unless it is the caller.
  void stop() const;

private:
  std::shared_ptr<detail::event_handler> handler_;
};

/// News for the replicas that are listening now. Nothing is kept for one that is not.
class events {
public:
  events(std::shared_ptr<detail::event_bus> bus, std::size_t max_depth)
      : bus_{std::move(bus)}, max_depth_{max_depth} {}

  /// Every subscriber gets it once, this replica's too. False if only those are sure to.
  template <class T>
  bool publish(std::string_view channel, const T& value) const {
    std::string scratch;
    return publish_bytes(channel, detail::payload_of(value, scratch, max_depth_));
  }

  /// The handler takes a T. All of an app's handlers take turns on one thread.
  template <class T = std::string, class Handler>
  event_subscription subscribe(std::string_view channel, Handler handler) const {
    [[maybe_unused]] const auto depth = max_depth_;
    return subscribe_bytes(channel,
                           [=, handler = std::move(handler)](std::string_view bytes) mutable {
                             if constexpr (std::is_convertible_v<const T&, std::string_view>)
                               handler(T{bytes});
                             else
                               handler(detail::decode<T>(bytes, depth));
                           });
  }

private:
  bool publish_bytes(std::string_view channel, std::string_view payload) const;
  event_subscription subscribe_bytes(std::string_view channel,
                                     std::function<void(std::string_view)> handler) const;

  std::shared_ptr<detail::event_bus> bus_;
  std::size_t max_depth_;
};

} // namespace mailroom
