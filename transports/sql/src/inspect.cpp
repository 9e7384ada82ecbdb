#include "inspect.hpp"

#include "slices.hpp"

#include <algorithm>

// Each stage is one trip to the server, for all groups. A statement that is repeated in it gives
// exactly one row each time, and has its bounds as constants, which every planner can use.

namespace mailroom::sql {
namespace {

#define SELECT_GROUPS                                                                              \
  "SELECT d.name, d.kept, g.name, g.expired, g.id, d.id, g.next_position, g.next_special, "        \
  "d.next_position FROM mailroom_destinations d LEFT JOIN mailroom_groups g "                      \
  "ON g.destination_id = d.id AND g.abandoned_at = 0 "

struct group_count {
  std::int64_t id;
  std::int64_t destination;
  position next_position;
  position next_special;
  position end;
  group_status* figures = nullptr;
  position first_in_slices = log_end; // That is ready or in flight.
  bool has_specials = false;
};

class census {
public:
  census(session& link, std::vector<group_count> groups)
      : link_{link}, now_{link.now()}, groups_{std::move(groups)} {}

  void take() {
    count_slices();
    find_ages();
    count_ordinaries();
    read_specials();
  }

private:
  void note_age(const group_count& group, std::int64_t stored_at) const {
    if (stored_at > 0)
      group.figures->oldest = std::max(*group.figures->oldest, duration{now_ - stored_at});
  }

  void count_slices() {
    std::map<std::int64_t, group_count*> by_id;
    std::vector<std::int64_t> ids;
    ids.reserve(groups_.size());
    for (auto& next : groups_)
      by_id.emplace(ids.emplace_back(next.id), &next);
    // Of a key's slice, only the first message is in the slice's state.
    link_.run("SELECT group_id, CAST(SUM(messages) AS {integer}), "
              "CAST(SUM(CASE WHEN state <> 1 OR due_at <= ? THEN 0 "
              "WHEN key_chain > 1 THEN 1 ELSE messages END) AS {integer}), "
              "CAST(SUM(CASE WHEN state = 1 OR due_at <= ? THEN 0 "
              "WHEN key_chain > 1 THEN 1 ELSE messages END) AS {integer}), "
              "MIN(CASE WHEN state = 1 AND due_at > ? AND (key_chain <= 1 OR messages = 1) "
              "THEN ? ELSE first_position END) FROM mailroom_slices "
              "WHERE group_id {in_list} AND messages BETWEEN 1 AND ? GROUP BY group_id",
              {now_, now_, now_, log_end, any_of{ids}, widest_slice}, [&](const row& found) {
                auto& group = *by_id.at(found.integer(0));
                group.figures->waiting = found.integer(2);
                group.figures->in_flight = found.integer(3);
                group.figures->ready = found.integer(1) - found.integer(2) - found.integer(3);
                group.first_in_slices = found.integer(4);
              });
  }

  void find_ages() {
    std::vector<const group_count*> asked;
    std::vector<value> bounds;
    for (const auto& next : groups_) {
      if (next.first_in_slices < log_end) {
        asked.push_back(&next);
        bounds.insert(bounds.end(), {next.destination, next.first_in_slices});
      }
    }
    auto group = asked.begin();
    link_.run_each("SELECT (SELECT stored_at FROM mailroom_chunks WHERE destination_id = ? "
                   "AND last_position >= ? ORDER BY last_position LIMIT 1)",
                   bounds, [&](const row& found) { note_age(**group++, found.integer(0)); });
  }

  /// All but those of a chunk that has special messages too, and the cursor inside it.
  void count_ordinaries() {
    std::vector<group_count*> asked;
    std::vector<value> bounds;
    for (auto& next : groups_) {
      if (const auto at = next.next_position; at < next.end) {
        asked.push_back(&next);
        bounds.insert(bounds.end(), {at, at, next.destination, at});
      }
    }
    auto next = asked.begin();
    link_.run_each(
        "SELECT CAST(SUM(owed) AS {integer}), MIN(CASE WHEN owed > 0 THEN stored_at END), "
        "MAX(specials) FROM (SELECT stored_at, specials, "
        "CASE WHEN first_position >= ? THEN last_position - first_position + 1 - specials "
        "WHEN specials = 0 THEN last_position + 1 - ? ELSE 0 END AS owed "
        "FROM mailroom_chunks WHERE destination_id = ? AND last_position >= ?) c",
        bounds, [&](const row& found) {
          auto& group = **next++;
          *group.figures->ready += std::max<std::int64_t>(found.integer(0), 0);
          note_age(group, found.integer(1));
          group.has_specials = found.integer(2) > 0;
        });
  }

  /// Only the messages themselves tell which are due, and for whom. Each is read once for all
  /// groups.
  void read_specials() {
    std::map<std::int64_t, std::vector<const group_count*>> readers;
    for (const auto& next : groups_)
      if (next.has_specials)
        readers[next.destination].push_back(&next);

    const auto count = [&](std::int64_t destination, const chunk& holder, position at,
                           record item) {
      for (const auto* group : readers.at(destination)) {
        const bool is_uncounted =
            item.is_special() ? at >= group->next_special && item.is_for(group->figures->name)
                              : holder.first < group->next_position && at >= group->next_position;
        if (is_uncounted && item.due_at() > timestamp{duration{now_}}) {
          ++*group->figures->waiting;
        } else if (is_uncounted) {
          ++*group->figures->ready;
          note_age(*group, holder.stored_at);
        }
      }
    };
    for (const auto& ranges : batches_with_specials(readers))
      read_chunks(link_, ranges, count);
  }

  /// Ranges for `read_chunks`, a few MiB to a batch.
  std::vector<std::vector<value>>
  batches_with_specials(const std::map<std::int64_t, std::vector<const group_count*>>& readers) {
    std::vector<value> bounds;
    for (const auto& [destination, groups] : readers)
      bounds.insert(
          bounds.end(),
          {destination, std::ranges::min(groups, {}, &group_count::next_position)->next_position});

    std::vector<std::vector<value>> batches;
    std::int64_t bytes_left = 0;
    std::pair<std::int64_t, position> adjoining;
    link_.run_each(
        "SELECT " CHUNK_COLUMNS ", destination_id FROM mailroom_chunks "
        "WHERE destination_id = ? AND last_position >= ? AND specials > 0 ORDER BY last_position",
        bounds, [&](const row& found) {
          const auto next = read_chunk(found);
          const auto destination = found.integer(6);
          if (std::ranges::none_of(readers.at(destination), [&](const group_count* group) {
                return next.last >= group->next_special ||
                       (next.first < group->next_position && next.last >= group->next_position);
              }))
            return;
          if (bytes_left <= 0) {
            batches.emplace_back();
            bytes_left = 8 << 20;
          }
          bytes_left -= next.size;
          auto& ranges = batches.back();
          if (!ranges.empty() && adjoining == std::pair{destination, next.first})
            ranges.back() = next.last;
          else
            ranges.insert(ranges.end(), {destination, next.last, next.last});
          adjoining = {destination, next.last + 1};
        });
    return batches;
  }

  session& link_;
  std::int64_t now_;
  std::vector<group_count> groups_;
};

} // namespace

std::vector<destination_status> inspect(session& link, std::string_view only) {
  std::vector<destination_status> all;
  std::vector<group_count> groups;
  const auto add = [&](const row& found) {
    if (only.empty() && is_reply_channel(found.bytes(0)))
      return;
    if (all.empty() || all.back().name != found.bytes(0))
      all.push_back({std::string{found.bytes(0)}, found.integer(1)});
    if (const auto name = found.bytes(2); !name.empty()) {
      all.back().groups.push_back({std::string{name}, 0, 0, 0, duration::zero(), found.integer(3)});
      groups.push_back({found.integer(4), found.integer(5), found.integer(6), found.integer(7),
                        found.integer(8)});
    }
  };
  if (only.empty())
    link.run(SELECT_GROUPS "ORDER BY d.name, g.name", {}, add);
  else
    link.run(SELECT_GROUPS "WHERE d.name = ? ORDER BY g.name", {only}, add);

  auto next = groups.begin();
  for (auto& destination : all)
    for (auto& figures : destination.groups)
      next++->figures = &figures;
  census{link, std::move(groups)}.take();
  return all;
}

} // namespace mailroom::sql
