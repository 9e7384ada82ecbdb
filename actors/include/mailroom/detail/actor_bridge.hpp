#pragma once

// Between mailroom's threads and users' actors.

#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/options.hpp>
#include <mailroom/supervisor.hpp>

#include <functional>
#include <memory>
#include <stop_token>

namespace mailroom::detail {

/// The outcome of one request to an actor, for the thread that waits on it. The first to come
/// counts.
class actor_answer {
public:
  virtual ~actor_answer() = default;

  virtual void succeed(caf::message response) = 0;
  virtual void fail(const caf::error& cause) = 0;
};

/// `ask(self, actor, answer)` makes the request from a go-between. Returns the response, or throws
/// as a handler would have.
using actor_question =
    std::function<void(caf::event_based_actor*, const caf::actor&, std::shared_ptr<actor_answer>)>;
caf::message await_response(caf::actor_system& system, const child_ref& place,
                            const std::stop_token& stop, actor_question ask);

struct confirmation_asked {};

/// An actor that answers `confirmation_asked` once, with the id or the failure that the callback
/// is given.
std::pair<caf::actor, send_callback> confirmer(caf::actor_system& system);

} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::confirmation_asked)
