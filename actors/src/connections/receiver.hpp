#pragma once

#include "connections/group_roster.hpp"
#include "connections/link.hpp"

#include <mailroom/detail/caf_calls.hpp>
#include <mailroom/supervisor.hpp>
#include <mailroom/transport.hpp>

namespace mailroom::detail {

inline bool holds_report(const transports::exchange_request& request) {
  return !request.settle.empty() || !request.renew.empty() ||
         request.notice != transports::notice::none;
}

/// From a listener, which has at most one report (settlements, renewals, a notice) and one fetch
/// unanswered. A fetch is answered when it has messages, or is cancelled.
struct exchange_asked {
  caf::actor listener;
  transports::exchange_request request;
  bool cancel_fetch = false;
};

struct exchange_answered {
  transports::exchange_reply reply{};
  instant asked_at{}; // Leases run from here at the earliest.
  bool report_done = false;
  bool fetch_done = false;
  bool found_nothing = false; // The fetch stays open.
  bool needs_repair = false;  // Nothing was done, and no answer is to be expected soon.
  bool renew_now = false;     // Leases may have been lost.
};

/// From the retry delayer.
struct sweep_asked {};

/// To the retry delayer.
struct due_in {
  duration wait;
};

struct receiver_setup {
  consumer_opener open;
  const group_roster* roster;
  duration timeout;
  duration lease;
  std::function<caf::actor()> retry_delayer;
};

/// The connection actor that fetches, settles and renews for every listener, in shared round
/// trips. Sends go by another connection, so they never hold this one up.
child_spec receiver(std::string id, const receiver_setup& setup);

} // namespace mailroom::detail

MAILROOM_ACTOR_MESSAGE(mailroom::detail::exchange_asked)
MAILROOM_ACTOR_MESSAGE(mailroom::detail::exchange_answered)
MAILROOM_ACTOR_MESSAGE(mailroom::detail::sweep_asked)
MAILROOM_ACTOR_MESSAGE(mailroom::detail::due_in)
