#include "group.hpp"

#include "schema.hpp"

#include <random>

namespace mailroom::sql {
namespace {

// Subqueries in place of a join, so that a lock covers the group's row and not the destination's.
#define SELECT_GROUP                                                                               \
  "SELECT id, destination_id, next_position, next_special, next_slice, expired, "                  \
  "(SELECT d.next_position FROM mailroom_destinations d WHERE d.id = g.destination_id), "          \
  "(SELECT d.special_end FROM mailroom_destinations d WHERE d.id = "                               \
  "g.destination_id), " SCHEMA_VERSION " FROM mailroom_groups g "                                  \
  "WHERE destination_id = (SELECT d.id FROM mailroom_destinations d WHERE d.name = ?) "            \
  "AND name = ?"

std::optional<group_row> read_group(session& link, statement sql, std::string_view destination,
                                    std::string_view name) {
  std::optional<group_row> result;
  link.run(sql, {destination, name}, [&](const row& found) {
    require_version(found.integer(8));
    result = {found.integer(0), found.integer(1), found.integer(2), found.integer(3),
              found.integer(4), found.integer(5), found.integer(6), found.integer(7)};
  });
  return result;
}

/// Zero unless there is exactly one.
std::int64_t find_only_group(session& link, std::int64_t destination) {
  std::vector<std::int64_t> ids;
  link.run("SELECT id FROM mailroom_groups WHERE destination_id = ?", {destination},
           [&](const row& found) { ids.push_back(found.integer(0)); });
  return ids.size() == 1 ? ids.front() : 0;
}

std::int64_t rounded_up(std::int64_t time, duration lease) {
  const auto step = std::min<std::int64_t>(lease.count() / 16, 1000);
  return (time / step + 1) * step;
}

group_row lock_group(session& link, const transports::group_spec& spec, duration lease) {
  for (;;) {
    if (const auto found =
            read_group(link, SELECT_GROUP "{for_update}", spec.destination, spec.name))
      return *found;
    declare_group(link, spec, lease);
  }
}

} // namespace

std::optional<group_row> find_group(session& link, std::string_view destination,
                                    std::string_view name) {
  return read_group(link, SELECT_GROUP, destination, name);
}

void declare_group(session& link, const transports::group_spec& spec, duration lease) {
  // The lock keeps out trimming, and others who declare the same group.
  const auto destination = lock_destination(link, spec.destination);
  const auto abandoned_at = spec.temporary ? link.now() + lease.count() : 0;
  if (const auto existing = find_group(link, spec.destination, spec.name)) {
    if (spec.temporary)
      link.run("UPDATE mailroom_groups SET abandoned_at = ? WHERE id = ? AND abandoned_at > 0",
               {abandoned_at, existing->id});
    return;
  }
  const auto first = chunk_log{link, destination.id}
                         .first_since(spec.from.time_since_epoch().count())
                         .value_or(destination.next_position);
  // A random start, so that a receipt from a forgotten group of this name matches no new lease.
  std::random_device entropy;
  const auto first_slice = std::uniform_int_distribution<std::int64_t>{1, log_end}(entropy);
  link.run("INSERT INTO mailroom_groups (destination_id, name, first_position, next_position, "
           "next_special, next_slice, abandoned_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
           {destination.id, spec.name, first, first, first, first_slice, abandoned_at});
}

void forget_group(session& link, std::string_view destination, std::int64_t id) {
  const auto channel =
      is_reply_channel(destination) ? lock_if_there(link, destination) : std::nullopt;
  // A peer may have dropped it already, and its owner have made it again.
  if (channel && find_only_group(link, channel->id) == id) {
    link.run("DELETE FROM mailroom_chunks WHERE destination_id = ?", {channel->id});
    link.run("DELETE FROM mailroom_destinations WHERE id = ?", {channel->id});
  }
  link.run("DELETE FROM mailroom_groups WHERE id = ?", {id});
  link.run("DELETE FROM mailroom_slices WHERE group_id = ?", {id});
}

locked_group::locked_group(session& link, const transports::group_spec& spec, duration lease)
    : link{link}, spec{spec}, as_read{lock_group(link, spec, lease)}, row{as_read},
      log{link, row.destination}, slices{link, row.id, row.next_slice}, now{link.now()},
      lease_end{now + lease.count()}, key_lease_end{rounded_up(lease_end, lease)} {}

void locked_group::save() {
  slices.flush();
  // Skipping an id is how pollers learn of work that was freed with no new slice.
  row.next_slice = slices.next_id() + (slices.freed_work() ? 1 : 0);
  if (row != as_read)
    link.run("UPDATE mailroom_groups SET next_position = ?, next_special = ?, next_slice = ?, "
             "expired = ? WHERE id = ?",
             {row.next_position, row.next_special, row.next_slice, row.expired, row.id});
}

} // namespace mailroom::sql
