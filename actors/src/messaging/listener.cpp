#include <mailroom/listener.hpp>

#include "messaging/dispatcher.hpp"

#include <mailroom/error.hpp>

namespace mailroom {

listener::listener(std::shared_ptr<detail::dispatcher> state) : state_{std::move(state)} {}

detail::dispatcher& listener::state() const {
  if (!state_)
    throw usage_error{"this listener handle is empty; assign it the result of app.listen"};
  return *state_;
}

void listener::pause() const {
  state().set_paused(true);
}

void listener::resume() const {
  state().set_paused(false);
}

void listener::stop() const {
  state().stop(state().terms().shutdown_timeout);
  if (!detail::on_worker_thread)
    state().wait_until_stopped();
}

listener_stats listener::stats() const {
  return state().lifecycle().stats();
}

duration listener::idle_for() const {
  return state().lifecycle().idle_for();
}

} // namespace mailroom
