#pragma once

// The names under which things are stored. docs/rabbitmq.md shows them; never give one another use.

#include "client/client.hpp"

#include <mailroom/schema.hpp>
#include <mailroom/settings.hpp>

namespace mailroom::amqp {

/// Both are direct exchanges, and the routing key is the destination.
inline constexpr std::string_view groups_exchange = "mailroom.groups";
inline constexpr std::string_view watchers_exchange = "mailroom.watchers";

inline constexpr std::string_view heartbeat_setting = "mailroom.amqp.heartbeat";

std::vector<setting> own_settings();

/// `owner@part`, which no destination can be named. One that is too long ends in a hash.
std::string queue_of(std::string_view owner, std::string_view part);

/// Where a destination lies.
struct place {
  std::string destination;
  std::string queue; // The plain one.
  bool queue_is_given = false;
  std::optional<target> mapped{}; // Someone else's exchange.

  /// What a named group's queue is bound to.
  target group_source() const {
    return mapped.value_or(target{std::string{groups_exchange}, destination});
  }
};

class layout {
public:
  explicit layout(const settings& from);

  place of(const std::string& destination) const;
  duration lease() const { return lease_; }
  std::size_t most_bytes_ahead() const { return most_bytes_ahead_; }

  /// Each leaves a queue that exists as it is.
  void make_plain_queue(client& broker, const place& at) const;
  void make_queue(client& broker, std::string_view name) const;
  /// Returns its name. Each call keeps it for another lease.
  std::string make_temporary_queue(client& broker, const transports::group_spec& group) const;

private:
  settings settings_;
  bool quorum_;
  duration lease_;
  std::size_t most_bytes_ahead_;
};

void make_exchanges(client& broker);

} // namespace mailroom::amqp
