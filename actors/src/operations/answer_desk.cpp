#include "operations/answer_desk.hpp"

#include "operations/figures.hpp"
#include "operations/gate.hpp"
#include "runtime.hpp"

#include <mailroom/error.hpp>

namespace mailroom::detail {

using namespace std::chrono_literals;

chore start_console_chore(runtime& owner, std::string id, std::function<instant()> step) {
  return start_chore(owner.tree(),
                     {std::string{console_supervisor}, std::move(id), 1h, std::move(step)});
}

http_response answer_or_error(const std::function<http_response()>& answer) {
  try {
    return answer();
  } catch (const usage_error& cause) {
    return http_error(400, readable(cause.what()));
  } catch (const overloaded& cause) {
    return http_error(429, readable(cause.what()));
  } catch (const unavailable& cause) {
    return http_error(503, readable(cause.what()));
  } catch (const std::exception& cause) {
    return http_error(500, readable(cause.what()));
  }
}

void answer_desk::start(runtime& owner, std::string id) {
  actor_ = start_console_chore(owner, std::move(id), [this] { return step(); });
}

void answer_desk::add(errand added, http_responder respond) {
  const auto due = steady_now() + added.patience;
  {
    const std::lock_guard lock{mutex_};
    arrived_.push_back({std::move(added), std::move(respond), due});
  }
  actor_.wake();
}

instant answer_desk::step() {
  {
    const std::lock_guard lock{mutex_};
    waiting_.splice(waiting_.end(), arrived_);
  }
  const auto turn_ends = steady_now() + 100ms;
  auto next = instant::max();
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    const auto now = steady_now();
    if (now > turn_ends)
      return now;
    if (now < at->due && !at->wanted.is_ready()) {
      next = std::min(next, at++->due);
      continue;
    }
    // An action must not happen long after its user has given up.
    at->respond(hardened(now > at->due + 10s ? http_error(503, "the console is busy; try again")
                                             : answer_or_error(at->wanted.answer)));
    at = waiting_.erase(at);
  }
  return next;
}

} // namespace mailroom::detail
