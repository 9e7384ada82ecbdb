#pragma once

// A compressed message has one zstd frame as its payload, and a header that says so.

#include <mailroom/detail/damage.hpp>
#include <mailroom/envelope.hpp>

namespace mailroom::detail {

/// Leaves a payload as it is if it is small, or does not shrink.
message build_compressed(message_builder& builder, message_parts parts, std::string& scratch);

/// Or damaged, or of a later version. None may reach a handler but through decompress().
inline bool is_compressed(const message& stored) {
  return stored.header(encoding_header) || stored.header(transports::version_header);
}

/// The most bytes that decompress() will make, told without doing it. Never zero.
std::size_t room_to_decompress(const message& stored, std::size_t largest_payload);

/// The message as it was sent. Throws reject if it is damaged, or would pass the limit.
message decompress(const message& stored, std::size_t largest_payload);

/// A copy with this payload, and with these headers less the one that marks compression.
message unmarked(const message& stored, std::string_view payload, header_map headers);

} // namespace mailroom::detail
