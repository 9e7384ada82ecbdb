#pragma once

#include <mailroom/transport.hpp>

#include <map>

namespace mailroom::detail {

/// Where a broker with no store keeps the notices. Dead letters are what every broker keeps unread.
inline constexpr std::string_view fleet_destination = "mailroom.fleet.dlq";

/// Begins the subject of a request for reports, which goes on with a reply channel.
inline constexpr std::string_view ask_prefix = "ask:";

struct notice {
  timestamp time; // When it was posted or, for a request, when it lapses. The later one wins.
  bool stands = true;

  friend bool operator==(const notice&, const notice&) = default;
};

/// By subject.
using notices = std::map<std::string, notice>;

inline bool has_lapsed(const notices::value_type& posted, timestamp now) {
  return posted.first.starts_with(ask_prefix) && posted.second.time < now;
}

/// The few durable notices that all the apps of a broker read. It connects when it must, and is for
/// one thread at a time. Calls throw as a link's do.
class noticeboard {
public:
  virtual ~noticeboard() = default;

  /// How often an app can afford to read it.
  virtual duration pace() const { return std::chrono::seconds{1}; }
  /// With some that no longer stand, or have lapsed.
  virtual notices read(instant deadline) = 0;
  /// Replaces the subject's notice, durably.
  virtual void post(const std::string& subject, notice posted, instant deadline) = 0;
};

/// Which kind it is follows from the transport alone, so that all apps agree. Reading one that is
/// `tended` also repairs and prunes it.
std::unique_ptr<noticeboard> open_noticeboard(transports::transport& broker, bool tended);

/// Throws needs_repair if the broker refuses it.
void publish_one(transports::connection& broker, const message& sent);

} // namespace mailroom::detail
