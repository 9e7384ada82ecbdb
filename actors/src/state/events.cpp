#include "connections/link.hpp"
#include "state/names.hpp"
#include "state/push_hub.hpp"
#include "state/shared_state.hpp"
#include "state/store_link.hpp"

#include <mailroom/events.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <atomic>
#include <deque>

namespace mailroom::detail {

class event_handler {
public:
  event_handler(std::function<void(std::string_view)> handle, std::function<void()> on_stop)
      : handle_{std::make_shared<const handler>(std::move(handle))}, on_stop_{std::move(on_stop)} {}

  void run(std::string_view space, std::string_view payload) {
    const std::lock_guard lock{running_};
    try {
      // A copy, since the handler may stop itself.
      if (const auto handle = handle_; !stopped)
        (*handle)(payload);
    } catch (...) {
      log::warn(fmt::format("a handler of {} threw: {}", space, text_of(std::current_exception())));
    }
  }

  void stop() {
    if (!stopped.exchange(true))
      on_stop_();
    const std::lock_guard lock{running_};
    handle_.reset();
  }

  std::atomic<bool> stopped = false;

private:
  using handler = std::function<void(std::string_view)>;

  std::recursive_mutex running_;
  std::shared_ptr<const handler> handle_;
  const std::function<void()> on_stop_;
};

class event_bus : public std::enable_shared_from_this<event_bus> {
public:
  event_bus(std::shared_ptr<store_link> link, std::shared_ptr<push_hub> pushes,
            std::string space_prefix)
      : link_{std::move(link)}, pushes_{std::move(pushes)}, prefix_{std::move(space_prefix)} {}

  bool publish(std::string_view channel, std::string_view payload) {
    const auto space = space_of(channel);
    kv_operation push{.action = kv_action::push, .space = space, .push = std::string{payload}};
    const auto failure = link_->try_run({&push, 1}, link_->timeout());
    queue(space, payload);
    return !failure;
  }

  event_subscription subscribe(std::string_view channel,
                               std::function<void(std::string_view)> handle) {
    const auto space = space_of(channel);
    auto added =
        std::make_shared<event_handler>(std::move(handle), [bus = weak_from_this(), space] {
          if (const auto self = bus.lock())
            self->drop_stopped(space);
        });
    std::unique_lock changing{subscribing_};
    {
      const std::lock_guard lock{mutex_};
      if (ended_)
        throw usage_error{"this app has been stopped; subscribe before that, or make another app"};
      handlers_[space].push_back(added);
    }
    pushes_->watch(space, {[self = shared_from_this(), space](std::string_view payload) {
                             self->queue(space, payload);
                           },
                           [](bool) {}});
    changing.unlock();
    if (!link_->is_locked_by_caller())
      pushes_->await_first_answer(space);
    return event_subscription{std::move(added)};
  }

  instant deliver() {
    std::unique_lock lock{mutex_};
    is_awake_ = !waiting_.empty() && !ended_;
    if (!is_awake_) {
      is_dropping_ = false;
      return instant::max();
    }
    const auto next = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= next.size();
    const auto found = handlers_.find(next.space);
    const auto handlers = found != handlers_.end() ? found->second : handler_list{};
    lock.unlock();
    for (const auto& each : handlers)
      each->run(next.space, next.payload);
    return steady_now();
  }

  void end() {
    {
      const std::lock_guard lock{mutex_};
      ended_ = true;
    }
    actor.retire().wait();
  }

  chore actor;

private:
  using handler_list = std::vector<std::shared_ptr<event_handler>>;

  struct event {
    std::string space;
    std::string payload;

    std::size_t size() const { return sizeof(event) + space.size() + payload.size(); }
  };

  std::string space_of(std::string_view channel) const {
    return prefix_ + checked_name("channel", channel);
  }

  void drop_stopped(const std::string& space) {
    const std::lock_guard changing{subscribing_};
    {
      const std::lock_guard lock{mutex_};
      auto& handlers = handlers_[space];
      std::erase_if(handlers, [](const auto& each) { return each->stopped.load(); });
      if (!handlers.empty())
        return;
      handlers_.erase(space);
    }
    pushes_->unwatch(space);
  }

  void queue(const std::string& space, std::string_view payload) {
    constexpr std::size_t most_bytes = 16 << 20;
    const std::lock_guard lock{mutex_};
    if (ended_ || !handlers_.contains(space))
      return;
    if (waiting_bytes_ >= most_bytes) {
      if (!std::exchange(is_dropping_, true))
        log::warn("events are dropped, since their handlers are 16 MiB behind; make those quicker");
      return;
    }
    waiting_bytes_ += waiting_.emplace_back(event{space, std::string{payload}}).size();
    if (!std::exchange(is_awake_, true))
      actor.wake();
  }

  const std::shared_ptr<store_link> link_;
  const std::shared_ptr<push_hub> pushes_;
  const std::string prefix_;

  std::mutex subscribing_; // Keeps what is watched in step with `handlers_`. Taken first.
  std::mutex mutex_;
  std::map<std::string, handler_list> handlers_;
  std::deque<event> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool is_awake_ = true;
  bool is_dropping_ = false;
  bool ended_ = false;
};

std::shared_ptr<event_bus> open_events(shared_state& state) {
  auto& site = state.use({"events", "no replica hears another's"});
  return state.one<event_bus>("events", [&] {
    auto made = std::make_shared<event_bus>(state.entries(site), state.pushes(site),
                                            state.space("event", ""));
    made->actor = state.start_chore({.id = "events",
                                     .stop_within = state.settings.time("mailroom.kv.timeout"),
                                     .step = [made] { return made->deliver(); },
                                     .runs_handlers = true});
    state.at_stop([made] { made->end(); });
    return made;
  });
}

} // namespace mailroom::detail

namespace mailroom {

void event_subscription::stop() const {
  if (handler_)
    handler_->stop();
}

bool events::publish_bytes(std::string_view channel, std::string_view payload) const {
  return bus_->publish(channel, payload);
}

event_subscription events::subscribe_bytes(std::string_view channel,
                                           std::function<void(std::string_view)> handler) const {
  return bus_->subscribe(channel, std::move(handler));
}

} // namespace mailroom
