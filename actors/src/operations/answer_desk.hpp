#pragma once

#include "state/chore.hpp"

#include <mailroom/http_server.hpp>

#include <list>
#include <mutex>

namespace mailroom::detail {

class runtime;

inline constexpr std::string_view console_supervisor = "actors/console";

/// One of the console's actors. Its steps end by their own deadlines, so it is waited for.
chore start_console_chore(runtime& owner, std::string id, std::function<instant()> step);

/// What `answer` returns, or else the error that it throws.
http_response answer_or_error(const std::function<http_response()>& answer);

/// A request that is answered away from the server's thread.
struct errand {
  std::function<http_response()> answer;
  /// It waits until this holds, or for `patience`. The desk looks again when it is woken.
  std::function<bool()> is_ready{};
  duration patience{};
};

/// An actor that runs errands one at a time. Each holds a connection, which bounds their number.
class answer_desk {
public:
  void start(runtime& owner, std::string id);
  void add(errand added, http_responder respond);
  /// It may outlive the desk.
  const std::function<void()>& waker() const { return actor_.wake; }

private:
  struct visitor {
    errand wanted;
    http_responder respond;
    instant due;
  };

  instant step();

  chore actor_;
  std::mutex mutex_;
  std::list<visitor> arrived_;
  std::list<visitor> waiting_; // The actor's own.
};

} // namespace mailroom::detail
