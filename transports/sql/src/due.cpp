#include "due.hpp"

#include "group.hpp"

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

struct due_rows {
  std::int64_t seen_at = 0;
  std::map<std::pair<std::string, std::string>, due_group> groups; // In the order of locking.
  std::set<std::pair<std::string, std::int64_t>> abandoned_groups; // With their destinations.
};

due_rows find_due(session& link) {
  due_rows due{link.now()};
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
  std::vector<value> ids;
  ids.reserve(due.groups.size());
  for (const auto& [names, group] : due.groups)
    ids.emplace_back(group.id);
  link.run_each("SELECT id FROM mailroom_groups WHERE id = ?{for_update}", ids, [](const row&) {});

  const auto now = link.now();
  // Whatever held this transaction up may have held up the holders too.
  const bool was_held_up = now - due.seen_at > grace / 2;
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

transports::upkeep move_due(session& link, duration lease) {
  link.begin(access::read);
  const auto due = find_due(link);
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
