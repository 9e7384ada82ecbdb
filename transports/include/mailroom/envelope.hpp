#pragma once

// For brokers whose messages are a payload and headers: what a message has beyond those travels
// in headers of mailroom's own, unless the broker has a place for it.

#include <mailroom/transport.hpp>

namespace mailroom::transports {

/// The fields that the broker has a place for.
struct native_fields {
  bool id = false;
  bool key = false;
  bool priority = false;
};

/// Absent from messages of version 1. A reader leaves it on any other, and with it every header but
/// the id and the key, since it cannot know what they mean there.
inline constexpr std::string_view version_header = "mailroom-version";

/// Users may not set these.
bool is_envelope_header(std::string_view name);

/// Visits the user's headers, then one for each other field that is not at its default.
void write_envelope(const record& outgoing, const history& past, native_fields native,
                    const header_visitor& visit);

/// Reads message after message, ours and foreign ones.
class envelope_reader {
public:
  explicit envelope_reader(std::string destination) : builder_{std::move(destination)} {}

  /// The views must stay good until finish(). A value that makes no sense is passed over.
  void add_header(std::string_view name, std::string_view value);

  /// `native` holds the payload and what the broker itself says; a header beats it. Its id must be
  /// the same at each delivery. The receipt is left empty.
  leased_message finish(message_parts native);

private:
  void interpret(std::string_view name, std::string_view value);

  message_builder builder_;
  header_map headers_;
  std::vector<std::pair<std::string_view, std::string_view>> versioned_;
  bool is_later_version_ = false;
  message_parts parts_;
  history past_;
};

/// For headers that a broker would not take as such.
void pack_header(std::string& into, std::string_view name, std::string_view value);
/// False, with nothing added, unless the bytes are packed headers and no more.
bool unpack_headers(std::string_view packed, envelope_reader& into);
/// The same for those at the start of a body, which it cuts off. `size` is in digits.
bool take_packed_headers(std::string_view size, std::string_view& body, envelope_reader& into);

} // namespace mailroom::transports
