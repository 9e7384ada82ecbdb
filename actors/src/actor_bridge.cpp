#include <mailroom/caf.hpp>

#include "connections/link.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

namespace mailroom {
namespace detail {
namespace {

enum class verdict_code : std::uint8_t { rejected = 1, postponed, unavailable };

caf::error as_error(verdict_code code, caf::message context) {
  return own_error(static_cast<std::uint8_t>(code), std::move(context));
}

[[noreturn]] void throw_as_handler(const caf::error& cause, const child_ref& place) {
  if (cause == caf::sec::request_receiver_down)
    throw unavailable{fmt::format("the actor {} ended before it took the message", place.path())};
  switch (static_cast<verdict_code>(own_code(cause))) {
  case verdict_code::rejected:
    throw reject{describe(cause)};
  case verdict_code::postponed:
    throw retry_after{duration{cause.context().get_as<std::int64_t>(0)}};
  case verdict_code::unavailable:
    throw unavailable{describe(cause)};
  }
  throw std::runtime_error{describe(cause)};
}

class awaited_answer final : public actor_answer {
public:
  void succeed(caf::message response) override { end(std::move(response), {}); }
  void fail(const caf::error& cause) override { end({}, cause); }

  /// False if it was stopped.
  bool wait(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    return changed_.wait(lock, stop, [this] { return ended_; });
  }

  caf::message response;
  caf::error failure;

private:
  void end(caf::message given, const caf::error& cause) {
    const std::lock_guard lock{mutex_};
    if (std::exchange(ended_, true))
      return;
    response = std::move(given);
    failure = cause;
    changed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool ended_ = false;
};

struct confirmation {
  std::optional<caf::expected<std::string>> outcome;
  caf::response_promise asker;
};

} // namespace

struct send_ended {
  caf::expected<std::string> outcome;
};

} // namespace detail
} // namespace mailroom

MAILROOM_ACTOR_MESSAGE(mailroom::detail::send_ended)

namespace mailroom {

caf::message detail::await_response(caf::actor_system& system, const child_ref& place,
                                    const std::stop_token& stop, actor_question ask) {
  const auto actor = place.current();
  if (!actor)
    throw unavailable{fmt::format("the actor {} is not running", place.path())};
  const auto answer = std::make_shared<awaited_answer>();
  const auto go_between = spawn_keeping_exception_text<caf::hidden>(
      system, [actor, answer, ask = std::move(ask)](caf::event_based_actor* self) {
        // A promise that dies with its actor is never answered.
        on_down(self, [answer](const caf::down_msg& ended) {
          answer->fail(failure("the actor ended with no response: " + describe(ended.reason)));
        });
        ask(self, actor, answer);
        watch(self, actor);
      });
  const bool answered = answer->wait(stop);
  if (!answered || answer->failure)
    request_stop(go_between, caf::exit_reason::kill);
  if (!answered)
    throw std::runtime_error{fmt::format("the actor {} has not responded", place.path())};
  if (answer->failure)
    throw_as_handler(answer->failure, place);
  return std::move(answer->response);
}

std::pair<caf::actor, send_callback> detail::confirmer(caf::actor_system& system) {
  const auto actor = spawn_keeping_exception_text<caf::hidden>(
      system, [](caf::stateful_actor<confirmation>* self) -> caf::behavior {
        const auto answer_if_able = [self] {
          auto& [outcome, asker] = self->state;
          if (!outcome || !asker.pending())
            return;
          if (*outcome)
            asker.deliver(**outcome);
          else
            asker.deliver(outcome->error());
          self->quit();
        };
        return {
            [self, answer_if_able](confirmation_asked) {
              self->state.asker = self->make_response_promise();
              answer_if_able();
            },
            [self, answer_if_able](send_ended& ended) {
              self->state.outcome = std::move(ended.outcome);
              answer_if_able();
            },
        };
      });
  return {actor, [actor](std::string_view id, const std::exception_ptr& cause) {
            if (!cause)
              post(actor, send_ended{std::string{id}});
            else if (is_passing(cause))
              post(actor, send_ended{as_error(verdict_code::unavailable,
                                              caf::make_message(text_of(cause)))});
            else
              post(actor, send_ended{failure(text_of(cause))});
          }};
}

caf::error rejected(std::string why) {
  return as_error(detail::verdict_code::rejected, caf::make_message(std::move(why)));
}

caf::error postponed(duration wait) {
  return as_error(detail::verdict_code::postponed, caf::make_message(std::int64_t{wait.count()}));
}

caf::error failed(std::string why) {
  return detail::failure(std::move(why));
}

} // namespace mailroom
