#pragma once

// The names under which things are stored. docs/rabbitmq.md shows them; never give one another use.

#include "client/client.hpp"

#include <mailroom/schema.hpp>
#include <mailroom/settings.hpp>

namespace mailroom::amqp {

/// Both are direct exchanges, and the routing key is the destination.
inline constexpr std::string_view groups_exchange = "mailroom.groups";
inline constexpr std::string_view watchers_exchange = "mailroom.watchers";

inline constexpr std::string_view catalog_queue = "mailroom.catalog";

inline constexpr std::string_view heartbeat_setting = "mailroom.amqp.heartbeat";

std::vector<setting> own_settings();

/// Throws usage_error.
void check_not_reserved(std::string_view destination);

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
  layout(const settings& from, bool has_several_hosts);

  place of(const std::string& destination) const;
  duration lease() const { return lease_; }
  std::size_t most_bytes_ahead() const { return most_bytes_ahead_; }

  bool makes_quorum_queues() const { return quorum_; }

  /// Leaves a queue that exists as it is.
  void make_plain_queue(client& broker, const place& at) const;
  /// Returns its name. Each call keeps it for another lease.
  std::string make_temporary_queue(client& broker, const transports::group_spec& group) const;

private:
  settings settings_;
  bool quorum_;
  duration lease_;
  std::size_t most_bytes_ahead_;
};

/// For every group. While the node of a classic queue is down, the broker routes past it, and
/// confirms what the other groups have taken.
void make_replicated_queue(client& broker, const std::string& name);

/// Its queue then gets what is sent, and what falls due.
void bind_group(client& broker, const place& at, const std::string& group);

} // namespace mailroom::amqp
