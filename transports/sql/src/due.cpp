#include "due.hpp"

#include "group.hpp"

#include <mailroom/sql/server_clock.hpp>

#include <map>
#include <set>

namespace mailroom::sql {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t slices_a_step = 2048;

struct due_group {
  std::int64_t id = 0;
  std::vector<std::int64_t> slices;
};

using groups_by_name = std::map<std::pair<std::string, std::string>, due_group>;

struct due_rows {
  std::int64_t seen_at = 0;
  groups_by_name groups;                                           // In the order of locking.
  std::set<std::pair<std::string, std::int64_t>> abandoned_groups; // With their destinations.
};

void lock_in_order(session& link, const groups_by_name& groups) {
  std::vector<value> ids;
  ids.reserve(groups.size());
  for (const auto& [names, group] : groups)
    ids.emplace_back(group.id);
  link.run_each("SELECT id FROM mailroom_groups WHERE id = ?{for_update}", ids, [](const row&) {});
}

void realign(session& link, const detail::clock_watch::jump& jump, duration lease) {
  server_clock::doubt_all();
  link.begin(access::write);
  groups_by_name groups;
  link.run(
      "SELECT d.name, g.name, g.id FROM mailroom_groups g "
      "JOIN mailroom_destinations d ON d.id = g.destination_id",
      {}, [&](const row& found) {
        groups[{std::string{found.bytes(0)}, std::string{found.bytes(1)}}].id = found.integer(2);
      });
  lock_in_order(link, groups);

  const std::initializer_list<value> moved{jump.setback.count(),
                                           jump.from.time_since_epoch().count(),
                                           jump.until.time_since_epoch().count()};
  link.run("UPDATE mailroom_slices SET due_at = due_at - ? "
           "WHERE due_at > 0 AND due_at >= ? AND due_at < ?",
           moved);
  link.run("UPDATE mailroom_groups SET abandoned_at = abandoned_at - ? "
           "WHERE abandoned_at >= ? AND abandoned_at < ?",
           moved);
  link.run("UPDATE mailroom_outbox_leases SET held_until = held_until - ? "
           "WHERE held_until >= ? AND held_until < ?",
           moved);

  const auto until = link.now() + lease.count();
  link.run("UPDATE mailroom_slices SET state = 2, due_at = ? WHERE state IN (2, 3) AND due_at < ?",
           {until, until});
  link.run("UPDATE mailroom_groups SET abandoned_at = ? WHERE abandoned_at BETWEEN 1 AND ?",
           {until, until});
  link.commit();
}

/// Returns a time up to which the clock is known to have run true.
std::int64_t check_clock(session& link, duration lease, detail::clock_watch& clock) {
  const auto before = link.now();
  // Asked of the engine, since now() carries an older reading forward.
  timestamp reading;
  link.run("SELECT {now}", {},
           [&](const row& found) { reading = timestamp{duration{found.integer(0)}}; });
  const auto jump = clock.check(reading, lease);
  if (jump)
    realign(link, *jump, lease);
  return jump ? std::min(before, link.now()) : before;
}

due_rows find_due(session& link, std::int64_t now) {
  due_rows due{now};
  link.run("SELECT d.name, g.name, g.id, s.id FROM (SELECT group_id, id FROM mailroom_slices "
           "WHERE due_at > 0 AND due_at <= ? ORDER BY due_at LIMIT ?) s "
           "JOIN mailroom_groups g ON g.id = s.group_id "
           "JOIN mailroom_destinations d ON d.id = g.destination_id",
           {due.seen_at, slices_a_step}, [&](const row& found) {
             auto& group = due.groups[{std::string{found.bytes(0)}, std::string{found.bytes(1)}}];
             group.id = found.integer(2);
             group.slices.push_back(found.integer(3));
           });
  link.run("SELECT d.name, g.id FROM mailroom_groups g JOIN mailroom_destinations d "
           "ON d.id = g.destination_id WHERE g.abandoned_at BETWEEN 1 AND ?",
           {due.seen_at}, [&](const row& found) {
             due.abandoned_groups.emplace(found.bytes(0), found.integer(1));
           });
  return due;
}

/// A lease lapses in two steps. Its holder may have been kept from renewing by a long transaction
/// or an outage; the first step proves that writing works again, and gives it a moment to do so.
void move(session& link, const due_rows& due, duration lease) {
  const auto grace = std::min<duration>(lease / 2, 500ms).count();
  lock_in_order(link, due.groups);

  const auto now = link.now();
  // Whatever held this transaction up may have held up the holders too. The round trips to a
  // distant server must not count as that, or no lease would ever lapse there.
  const bool was_held_up = now - due.seen_at > std::max(grace / 2, lease.count() / 40);
  const std::int64_t lapsing = was_held_up ? -1 : static_cast<int>(slice_state::overdue);
  for (const auto& [names, group] : due.groups) {
    // The `+ 0` keeps planners to the primary key.
    link.run("UPDATE mailroom_slices SET lapses = lapses + CASE WHEN state = 3 THEN 1 ELSE 0 END, "
             "state = 0, due_at = 0 "
             "WHERE group_id = ? AND id {in_list} AND due_at + 0 <= ? AND state + 0 IN (1, ?)",
             {group.id, any_of{group.slices}, now, lapsing});
    link.run("UPDATE mailroom_slices SET state = 3, due_at = ? "
             "WHERE group_id = ? AND id {in_list} AND due_at + 0 <= ? AND state + 0 IN (2, 3)",
             {now + grace, group.id, any_of{group.slices}, now});
    // For pollers, which go by this number.
    link.run("UPDATE mailroom_groups SET next_slice = next_slice + 1 WHERE id = ?", {group.id});
    link.announce(names.first);
  }

  if (!was_held_up)
    for (const auto& [destination, group] : due.abandoned_groups)
      forget_group(link, destination, group);
}

transports::upkeep look_ahead(session& link) {
  transports::upkeep ahead;
  link.run("SELECT due_at FROM mailroom_slices WHERE due_at > 0 ORDER BY due_at LIMIT 1", {},
           [&ahead, now = link.now()](const row& found) {
             transports::keep_sooner(ahead.next_due, duration{found.integer(0) - now});
           });
  link.run("SELECT d.name FROM mailroom_groups g JOIN mailroom_destinations d "
           "ON d.id = g.destination_id WHERE g.next_position < d.next_position "
           "OR EXISTS (SELECT 1 FROM mailroom_slices s WHERE s.group_id = g.id AND s.state = 0)",
           {}, [&](const row& found) { ahead.with_work.emplace_back(found.bytes(0)); });
  return ahead;
}

} // namespace

transports::upkeep move_due(session& link, duration lease, detail::clock_watch& clock) {
  const auto now = check_clock(link, lease, clock);
  link.begin(access::read);
  const auto due = find_due(link, now);
  if (!due.groups.empty() || !due.abandoned_groups.empty()) {
    link.commit();
    link.begin(access::write);
    move(link, due, lease);
  }
  auto ahead = look_ahead(link);
  link.commit();
  return ahead;
}

} // namespace mailroom::sql
