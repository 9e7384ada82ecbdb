#pragma once

// A message as an entry of a stream.

#include "client/request.hpp"

#include <mailroom/message.hpp>

namespace mailroom::redis {

struct entry_id {
  std::uint64_t time = 0;
  std::uint64_t sequence = 0;

  static entry_id parse(std::string_view text);
  /// With zeros in front, as the scripts compare ids.
  std::string padded() const;

  friend auto operator<=>(const entry_id&, const entry_id&) = default;
};

/// Appends the entry's names and values. What has to be spelled out first is kept by `owner`.
void append_fields(std::vector<std::string_view>& fields, const message& body, request& owner);

/// Takes an entry as XRANGE gives it, whoever wrote it.
message read_entry(const reply& entry, message_builder& builder);

} // namespace mailroom::redis
