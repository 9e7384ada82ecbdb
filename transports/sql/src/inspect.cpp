#include "inspect.hpp"

#include "group.hpp"

#include <algorithm>

namespace mailroom::sql {
namespace {

#define SELECT_GROUPS                                                                              \
  "SELECT d.name, d.kept, g.name FROM mailroom_destinations d LEFT JOIN mailroom_groups g "        \
  "ON g.destination_id = d.id AND g.abandoned_at = 0 "

class group_counter {
public:
  group_counter(session& link, const std::string& destination, const std::string& name)
      : link_{link}, row_{find_group(link, destination, name).value()},
        log_{link, row_.destination}, now_{link.now()},
        figures_{name, 0, 0, 0, duration::zero(), row_.expired} {}

  group_status count() {
    count_slices();
    count_ordinaries();
    count_specials();
    if (const auto oldest = log_.chunks(oldest_, log_end, {1, 1}); !oldest.empty())
      figures_.oldest = duration{std::max<std::int64_t>(now_ - oldest.front().stored_at, 0)};
    return figures_;
  }

private:
  void add(std::optional<std::int64_t>& figure, std::int64_t messages, position first) {
    *figure += messages;
    if (messages > 0 && &figure != &figures_.waiting)
      oldest_ = std::min(oldest_, first);
  }

  void count_slices() {
    // Of a key's slice, only the first message is in the slice's state.
    link_.run("SELECT state, pending, "
              "CAST(SUM(CASE WHEN key_chain > 1 THEN 1 ELSE messages END) AS {integer}), "
              "CAST(SUM(messages) AS {integer}), MIN(first_position) "
              "FROM (SELECT state, key_chain, messages, "
              "first_position, CASE WHEN due_at > ? THEN 1 ELSE 0 END AS pending "
              "FROM mailroom_slices WHERE group_id = ?) s GROUP BY state, pending",
              {now_, row_.id}, [&](const row& found) {
                const bool waits =
                    static_cast<slice_state>(found.integer(0)) == slice_state::waiting;
                auto& figure = found.integer(1) == 0 ? figures_.ready
                               : waits               ? figures_.waiting
                                                     : figures_.in_flight;
                add(figure, found.integer(2), found.integer(4));
                add(figures_.ready, found.integer(3) - found.integer(2), found.integer(4));
              });
  }

  void count_ordinaries() {
    // The cursor may stand inside its chunk, so that one is counted by reading it.
    const auto first = log_.chunks(row_.next_position, log_end, {1, 1});
    if (first.empty())
      return;
    log_.read(first, [&](position at, record item) {
      if (at >= row_.next_position && !item.is_special())
        add(figures_.ready, 1, at);
    });
    link_.run("SELECT CAST(SUM(last_position - first_position + 1 - specials) AS {integer}), "
              "MIN(first_position) "
              "FROM mailroom_chunks WHERE destination_id = ? AND last_position > ? "
              "AND last_position - first_position + 1 > specials",
              {row_.destination, first.front().last},
              [&](const row& found) { add(figures_.ready, found.integer(0), found.integer(1)); });
  }

  void count_specials() {
    for (auto from = row_.next_special;;) {
      const auto chunks =
          log_.chunks(from, row_.special_end, {widest_slice, 8 << 20}, chunk_log::having::specials);
      if (chunks.empty())
        return;
      log_.read(chunks, [&](position at, record item) {
        if (at >= from && item.is_special() && item.is_for(figures_.name))
          add(item.due_at() > timestamp{duration{now_}} ? figures_.waiting : figures_.ready, 1, at);
      });
      from = chunks.back().last + 1;
    }
  }

  session& link_;
  group_row row_;
  chunk_log log_;
  std::int64_t now_;
  group_status figures_;
  position oldest_ = log_end;
};

} // namespace

std::vector<destination_status> inspect(session& link, std::string_view only) {
  std::vector<destination_status> all;
  const auto add = [&](const row& found) {
    if (only.empty() && is_reply_channel(found.bytes(0)))
      return;
    if (all.empty() || all.back().name != found.bytes(0))
      all.push_back({std::string{found.bytes(0)}, found.integer(1)});
    if (const auto group = found.bytes(2); !group.empty())
      all.back().groups.push_back({std::string{group}});
  };
  if (only.empty())
    link.run(SELECT_GROUPS "ORDER BY d.name, g.name", {}, add);
  else
    link.run(SELECT_GROUPS "WHERE d.name = ? ORDER BY g.name", {only}, add);
  for (auto& destination : all)
    for (auto& group : destination.groups)
      group = group_counter{link, destination.name, group.name}.count();
  return all;
}

} // namespace mailroom::sql
