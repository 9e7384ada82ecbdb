#pragma once

// The CAF calls whose spelling changes in 1.x. Nothing else in mailroom makes them directly.

#include <caf/actor.hpp>
#include <caf/actor_cast.hpp>
#include <caf/actor_system.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>
#include <caf/stateful_actor.hpp>
#include <caf/typed_actor.hpp>

#include <chrono>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>

/// Lets actors of one process exchange the type. Use it at global scope.
#define MAILROOM_ACTOR_MESSAGE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)

namespace mailroom::detail {

/// Sends from any thread, expecting no reply. An empty handle drops the message.
template <class Message>
void post(const caf::actor& to, Message&& message) {
  if (to)
    caf::anon_send(to, std::forward<Message>(message));
}

template <class Message>
void post_to_self(caf::event_based_actor* self, Message&& message) {
  post(caf::actor_cast<caf::actor>(self), std::forward<Message>(message));
}

template <class Message>
void post_to_self_after(caf::event_based_actor* self, std::chrono::nanoseconds wait,
                        Message&& message) {
  self->delayed_anon_send(caf::actor_cast<caf::actor>(self), wait, std::forward<Message>(message));
}

inline void watch(caf::event_based_actor* self, const caf::actor& other) {
  self->monitor(other);
}

/// `handler(const caf::down_msg&)` hears of the end of each watched actor.
template <class Handler>
void on_down(caf::event_based_actor* self, Handler handler) {
  self->set_down_handler(std::move(handler));
}

/// `handler(const caf::exit_msg&)` hears each request to stop, and must in time call `quit`.
template <class Handler>
void on_stop_request(caf::event_based_actor* self, Handler handler) {
  self->set_exit_handler(std::move(handler));
}

/// Queues behind earlier messages. Only `exit_reason::kill` cannot be trapped.
inline void request_stop(const caf::actor& actor, caf::exit_reason reason) {
  caf::anon_send_exit(actor, reason);
}

template <class Handle>
struct first_signature {
  static_assert(sizeof(Handle) == 0, "a listener must be a caf::typed_actor whose first signature "
                                     "takes one value, and responds with one or none");
};

template <class Input, class Output, class... Others>
struct first_signature<caf::typed_actor<
    caf::typed_mpi<caf::detail::type_list<Input>, caf::output_tuple<Output>>, Others...>> {
  using input = Input;
  using output = Output;
};

/// A request with no time limit, whose `then` takes an `Output`.
template <class Output, class Self, class Input>
auto request_for(Self* self, const caf::actor& to, Input input) {
  using handle = caf::typed_actor<typename caf::replies_to<Input>::template with<Output>>;
  return self->request(caf::actor_cast<handle>(to), caf::infinite, std::move(input));
}

/// `on_response` takes a caf::message, which is empty if `Output` is void.
template <class Output, class Input, class OnResponse, class OnError>
void ask(caf::event_based_actor* self, const caf::actor& to, Input input, OnResponse on_response,
         OnError on_error) {
  auto asked = self->request(to, caf::infinite, std::move(input));
  if constexpr (std::is_void_v<Output>)
    asked.then([=] { on_response({}); }, std::move(on_error));
  else
    asked.then([=](Output& given) { on_response(caf::make_message(std::move(given))); },
               std::move(on_error));
}

/// An error of mailroom's own category.
caf::error own_error(std::uint8_t code, caf::message context);
/// Zero for any other error.
std::uint8_t own_code(const caf::error& cause);

/// An exit reason that `describe` turns back into the text.
caf::error failure(std::string text);
/// Call it in a `catch` block.
caf::error current_failure();
std::string describe(const caf::error& reason);

/// Makes an exception's text the actor's exit reason. By default CAF drops the text, and prints
/// to standard output.
void keep_exception_text(caf::scheduled_actor* self);

/// As `system.spawn`, with `keep_exception_text` in force before the function runs.
template <caf::spawn_options Options, class Function, class... Args>
caf::actor spawn_keeping_exception_text(caf::actor_system& system, Function function,
                                        Args... args) {
  using self_pointer = caf::infer_impl_from_fun_t<Function>*;
  auto body = [function = std::move(function),
               ... args = std::move(args)](self_pointer self) mutable {
    keep_exception_text(self);
    if constexpr (std::is_invocable_v<Function&, self_pointer, Args...>)
      return function(self, std::move(args)...);
    else
      return function(std::move(args)...);
  };
  // CAF forms a null reference when it spawns a function with no arguments.
  auto run = [](self_pointer self, decltype(body) bound) { return bound(self); };
  return caf::actor_cast<caf::actor>(system.spawn<Options>(run, std::move(body)));
}

/// Two scheduler threads that sleep when idle, and no output.
void configure(caf::actor_system_config& config);

/// A delayed message keeps its receiver alive.
void drop_delayed_messages(caf::actor_system& system);

/// A thread that builds a system or spawns in it keeps its logger, which ~actor_system waits for.
void release_logger_on_this_thread(caf::actor_system& system);

} // namespace mailroom::detail
