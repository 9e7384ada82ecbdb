#pragma once

// What a delivery schedule is made of.

#include "world.hpp"

#include <mailroom/options.hpp>
#include <mailroom/settings.hpp>

#include <deque>

namespace simulation {

inline constexpr auto destination = "jobs";
/// The broker refuses every group here.
inline constexpr auto forbidden_destination = "forbidden";
inline constexpr auto reply_channel = "mailroom.reply.caller";

/// What handlers do with a message.
enum class nature { quick, slow, flaky, throws, rejects, postpones, kills };

/// Its id is its index.
struct planned_message {
  std::string key;
  simulation::nature nature = nature::quick;
  bool defers = false;
  bool heeds_token = false;
  bool is_request = false;
  duration delay{};
  std::optional<duration> expires{};
};

struct plan {
  const mailroom::settings* settings = nullptr;
  duration lease{};
  duration broker_timeout{};
  std::size_t most_in_flight = 0;
  bool pushes = false;
  int faults = 0; // Apart from those that messages cause.
  std::vector<mailroom::listen_options> groups;
  std::vector<planned_message> messages;
};

/// What has befallen one life of a process, which is all that can excuse it.
struct process_status {
  std::string name;
  bool alive = true;
  bool disturbed = false;     // By any fault, ever.
  bool lost_an_actor = false; // And with it, perhaps, the answer to a fetch.
  duration held_up_until{};   // Its listeners' actors may have had no turn till then.
  duration link_bad_until{};
  int link_failures = 0; // Percent.
  duration letters_fail_until{};
};

struct listener_status {
  std::string name;
  process_status* process;
  int group;
  std::optional<duration> stop_by{};
};

} // namespace simulation
