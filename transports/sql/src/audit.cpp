#include "audit.hpp"

#include "intake.hpp"

namespace mailroom::sql {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t rows_an_audit = 1024;

struct suspects {
  std::vector<std::int64_t> slices;
  std::set<std::int64_t> chains;
};

void mend(session& link, std::int64_t group_id, const suspects& found, duration lease) {
  link.begin(access::write);
  std::optional<transports::group_spec> spec;
  link.run("SELECT (SELECT d.name FROM mailroom_destinations d WHERE d.id = g.destination_id), "
           "name FROM mailroom_groups g WHERE id = ?{for_update}",
           {group_id}, [&](const row& names) {
             if (!names.bytes(0).empty())
               spec = {std::string{names.bytes(0)}, std::string{names.bytes(1)}};
           });
  if (spec) {
    locked_group group{link, *spec, lease};
    group.slices.by_id(found.slices);
    mend_slices(group);
    for (const auto chain : found.chains)
      group.slices.free_if_headless(chain);
    group.save();
    link.announce(spec->destination);
  } else {
    // Nobody owes these, and those that are due would crowd out the rest.
    link.run("DELETE FROM mailroom_slices WHERE group_id = ?", {group_id});
  }
  link.commit();
}

} // namespace

void audit::step(session& link) {
  if (steady_now() < due_at_)
    return;
  std::map<std::int64_t, suspects> by_group;
  std::int64_t rows = 0;
  const auto examine = [&](const row& found) {
    const stored_slice read{found};
    ++rows;
    group_ = found.integer(11);
    slice_ = read.content.id;
    if (!read.is_sound || found.integer(12) == 0)
      by_group[group_].slices.push_back(slice_);
    else if (read.content.state == slice_state::behind && found.integer(13) == 0)
      by_group[group_].chains.insert(read.content.chain);
  };
  // The last two columns are null for a row with no group, and for a chain with no head.
#define SELECT_FOR_AUDIT                                                                           \
  "SELECT " SLICE_COLUMNS ", group_id, (SELECT d.id FROM mailroom_groups g "                       \
  "JOIN mailroom_destinations d ON d.id = g.destination_id WHERE g.id = s.group_id), "             \
  "CASE WHEN state = 4 THEN (SELECT h.id FROM mailroom_slices h WHERE h.key_chain = s.key_chain "  \
  "AND h.group_id = s.group_id AND h.state + 0 <> 4 ORDER BY h.first_position LIMIT 1) END "       \
  "FROM mailroom_slices s WHERE "
  link.begin(access::read);
  link.run(SELECT_FOR_AUDIT "group_id = ? AND id > ? ORDER BY s.id LIMIT ?",
           {group_, slice_, rows_an_audit}, examine);
  if (rows < rows_an_audit)
    link.run(SELECT_FOR_AUDIT "group_id > ? ORDER BY s.group_id, s.id LIMIT ?",
             {group_, rows_an_audit - rows}, examine);
  link.commit();

  for (const auto& [group, found] : by_group)
    mend(link, group, found, lease_);
  const bool at_end = rows < rows_an_audit;
  due_at_ = steady_now() + std::min<duration>(lease_, at_end ? 60s : 1s);
  if (at_end)
    group_ = slice_ = 0;
}

} // namespace mailroom::sql
