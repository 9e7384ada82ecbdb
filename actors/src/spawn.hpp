#pragma once

#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/supervisor.hpp>

#include <caf/scheduler/abstract_coordinator.hpp>

#include <memory>

namespace mailroom::detail {

/// A child whose actor is a `State{self, place, arguments...}`, which gives `behavior()`.
template <class State, caf::spawn_options Options = caf::no_spawn_options, class... Arguments>
child_spec actor_child(std::string id, duration stop_within, Arguments... arguments) {
  const auto start = [=](const child_context& context) {
    const auto body = [=, place = context.place](caf::event_based_actor* self) {
      auto state = std::make_shared<State>(self, place, arguments...);
      auto behavior = state->behavior();
      // Held until the actor ends, and no longer: states hold handles, which may form cycles.
      self->attach_functor([state]() mutable { state.reset(); });
      return behavior;
    };
    // A simulation's scheduler has no threads, and must choose the turns of every actor.
    if (!context.system.scheduler().detaches_utility_actors())
      return context.spawn(body);
    return context.spawn<Options>(body);
  };
  return child_spec{std::move(id), start, stop_within};
}

} // namespace mailroom::detail
