#pragma once

// The retry policy, written once for every back end.

#include "messaging/job.hpp"
#include "messaging/listener_terms.hpp"

#include <exception>

namespace mailroom::detail {

/// After this many trials that never ended, a message is known to kill its process.
inline constexpr int fatal_deaths = 3;

/// It runs the user's filter, so it belongs on a thread that may block.
setback classify(const std::exception_ptr& thrown, const listener_terms& terms, int attempt);

struct verdict {
  transports::settlement settlement;
  bool dead = false; // To be written to the dead letters before it is settled.
  std::string why{}; // Empty unless it failed.
};

/// What becomes of a job that is over.
verdict judge(const job& over, const listener_terms& terms, instant now);

/// The message whole, less its delay and expiry, with the headers that say why.
message as_dead_letter(const message& failed, std::string_view why, std::string_view group,
                       message_builder& dead_letters);

} // namespace mailroom::detail
