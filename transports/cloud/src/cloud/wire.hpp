#pragma once

// A message as a body and attributes, of which a service takes only so many, and only some.

#include <mailroom/envelope.hpp>

namespace mailroom::cloud {

using attributes = std::vector<std::pair<std::string, std::string>>;

// Stored names: never give one another meaning.
/// The headers that are no attributes of their own, packed, in base64.
inline constexpr std::string_view packed_attribute = "mailroom-headers";
/// Or else the size of the same, without base64, at the start of the body.
inline constexpr std::string_view prefix_attribute = "mailroom-prefix";
/// `base64` or `empty`, for a payload that the service would not take as it is.
inline constexpr std::string_view body_attribute = "mailroom-body";
inline constexpr std::string_view empty_body = "-";
/// Says that the groups have got the message, so it need not be held for them. A filter of Pub/Sub
/// names it, where a hyphen would need quotes.
inline constexpr std::string_view shared_attribute = "mailroom_shared";
/// Starts the lanes that are no keys themselves.
inline constexpr char made_up_lane = '~';

struct outgoing {
  message body;
  transports::history past{};
  bool loose = false; // It has no place in the order of its key.
  bool shared = false;
};

struct wire_rules {
  std::size_t most_attributes; // Less those that the back end itself adds.
  bool (*takes_attribute)(std::string_view name, std::string_view value);
  bool (*takes_lane)(std::string_view key); // Null where the service keeps no order.
};

struct wire_head {
  /// What the service keeps in order: a message group, or an ordering key. It may be empty.
  std::string lane;
  cloud::attributes attributes;
  std::string packed; // The other headers. An attribute is left free for them.
};

wire_head head_of(const outgoing& sent, const wire_rules& rules);

/// No dead letter or retry of the message needs more bytes than this beside its body.
std::size_t room_for_head(const message& sent);

/// One delivery.
struct parcel {
  message body;
  transports::history past;
  bool shared = false;
  std::string lane{};
  std::string id{};     // The service's own.
  std::string handle{}; // To settle it with.
  int deliveries = 0;   // With this one, or zero if the service does not count.
  timestamp sent_at{};

  outgoing again() const { return {body, past, lane.empty()}; }
};

/// Reads our messages and foreign ones. `native` has the service's id and the lane as its key.
parcel read_parcel(transports::envelope_reader& reader, const attributes& head,
                   message_parts native);

} // namespace mailroom::cloud
