#pragma once

// For programs that write actors of their own.

#include <mailroom/detail/actor_bridge.hpp>
#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/mailroom.hpp>
#include <mailroom/supervisor.hpp>

#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

namespace mailroom {

/// The app's actor system and supervisors.
supervision_tree& tree_of(app& owner);

/// Starts the child now, under the supervisor `actors`. It stops with the app, after the listeners
/// have drained and while sending still works.
child_ref supervise(app& owner, child_spec child);

/// Responses that stand for `throw reject{why}`, `throw retry_after{wait}` and any other throw.
caf::error rejected(std::string why);
caf::error postponed(duration wait);
caf::error failed(std::string why);

/// Each message goes, as a request, to whichever actor holds the place, and the response
/// acknowledges it. The first signature of `Handle` gives the types of the payload and the reply.
/// `concurrency` is how many requests the actor may have at once.
template <class Handle>
listener listen(app& owner, std::string_view destination, const listen_options& options,
                child_ref place) {
  using input = typename detail::first_signature<Handle>::input;
  using output = typename detail::first_signature<Handle>::output;
  return owner.listen(
      destination, options,
      [&system = tree_of(owner).system(), place = std::move(place)](input value,
                                                                    delivery& current) {
        const auto response = detail::await_response(
            system, place, current.stop_token(),
            [value = std::move(value)](caf::event_based_actor* self, const caf::actor& actor,
                                       const auto& answer) mutable {
              detail::ask<output>(
                  self, actor, std::move(value),
                  [answer](caf::message given) { answer->succeed(std::move(given)); },
                  [answer](const caf::error& cause) { answer->fail(cause); });
            });
        if constexpr (!std::is_void_v<output>)
          current.reply(response.template get_as<output>(0));
      });
}

/// Also supervises the actor, which is `spawn(behavior, arguments...)`, under the given id.
template <class Behavior, class... Arguments>
listener listen(app& owner, std::string_view destination, const listen_options& options,
                const std::string& id, Behavior behavior, Arguments... arguments) {
  return listen<caf::infer_handle_from_fun_t<Behavior>>(
      owner, destination, options,
      supervise(owner, {.id = id, .start = [=](const child_context& context) {
                          return context.spawn(behavior, arguments...);
                        }}));
}

/// Sends from an actor, and never blocks. Continue with `.then(on_id, on_error)`, which runs in
/// the actor once the message is durable or has failed.
template <class Self, class T>
[[nodiscard]] auto send(Self* self, app& owner, std::string_view destination, const T& value,
                        const send_options& options = {}) {
  const auto [confirmer, then] = detail::confirmer(self->system());
  try {
    owner.send_then(destination, value, options, then);
  } catch (const error&) {
    then({}, std::current_exception());
  }
  return detail::request_for<std::string>(self, confirmer, detail::confirmation_asked{});
}

} // namespace mailroom
