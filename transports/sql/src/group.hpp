#pragma once

#include "slices.hpp"

namespace mailroom::sql {

/// A row of `mailroom_groups`. The group owes its slices, the ordinary messages from
/// `next_position` on, and the special ones from `next_special` on, which is never less.
struct group_row {
  std::int64_t id = 0;
  std::int64_t destination = 0;
  position next_position = 0;
  position next_special = 0;
  std::int64_t next_slice = 0;
  std::int64_t expired = 0;
  // Of the destination.
  position log_end = 0;
  position special_end = 0;

  friend bool operator==(const group_row&, const group_row&) = default;
};

std::optional<group_row> find_group(session& link, std::string_view destination,
                                    std::string_view name);
void declare_group(session& link, const transports::group_spec& spec, duration lease);
/// A reply channel goes with its group.
void forget_group(session& link, std::string_view destination, std::int64_t id);

/// A group under its row's lock, which guards its slices too, for one exchange.
struct locked_group {
  /// Declares it if it is missing.
  locked_group(session& link, const transports::group_spec& spec, duration lease);

  /// Writes what changed.
  void save();

  session& link;
  const transports::group_spec& spec;
  const group_row as_read;
  group_row row;
  chunk_log log;
  slice_table slices;
  const std::int64_t now;
  const std::int64_t lease_end;
  /// Rounded up, so that a key's messages in quick succession can share one row's lease.
  const std::int64_t key_lease_end;
};

} // namespace mailroom::sql
