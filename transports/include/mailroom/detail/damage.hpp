#pragma once

// How a store hands up what it cannot read, so that it neither stalls on it nor drops it.

#include <mailroom/record.hpp>

namespace mailroom::detail {

/// A message with this header reaches a handler only if its payload can be decoded.
inline constexpr std::string_view encoding_header = "mailroom-encoding";
inline constexpr std::string_view damaged_encoding = "damaged";
/// Says what is wrong, and becomes the dead letter's error.
inline constexpr std::string_view damage_header = "mailroom-damage";

/// Every listener will make a dead letter of the message.
inline void mark_damaged(header_map& headers, std::string why) {
  headers.insert_or_assign(std::string{encoding_header}, damaged_encoding);
  headers.insert_or_assign(std::string{damage_header}, std::move(why));
}

inline std::optional<std::string_view> damage_of(const record& stored) {
  return stored.header(encoding_header) == damaged_encoding ? stored.header(damage_header)
                                                            : std::nullopt;
}

/// What a damaged entry of shared state reads as. It is there, so a token stays revoked and a lock
/// held; and it has the form of a lease, which no other feature takes for a value.
inline constexpr std::string_view damaged_value = "!leased 0000000000000000damaged";

} // namespace mailroom::detail
