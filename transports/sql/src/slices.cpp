#include "slices.hpp"

#include <mailroom/detail/varint.hpp>

#include <algorithm>

namespace mailroom::sql {
namespace {

// The stored urgency is this less the priority, so that one ascending index gives the order.
constexpr int top_priority = 9;

#define SELECT_SLICES "SELECT " SLICE_COLUMNS " FROM mailroom_slices WHERE group_id = ? AND "

/// Runs of consecutive positions: for each, the gap before it and its length.
std::string pack(std::span<const position> positions) {
  std::string bytes;
  auto end = positions.front();
  for (std::size_t index = 0; index < positions.size();) {
    const auto start = positions[index];
    detail::put_varint(bytes, start - end);
    for (end = start; index < positions.size() && positions[index] == end; ++index)
      ++end;
    detail::put_varint(bytes, end - start);
  }
  return bytes;
}

/// Only the last `count` are still owed. Empty if the row is damaged.
std::vector<position> unpack(position first, std::string_view bytes, std::int64_t count) {
  constexpr auto widest = static_cast<std::uint64_t>(widest_slice);
  if (first < 0 || first >= log_end || !bytes.starts_with('\0'))
    return {};
  std::vector<position> positions;
  for (auto at = first; !bytes.empty();) {
    const auto gap = detail::take_varint(bytes).value_or(widest);
    auto run = detail::take_varint(bytes).value_or(0);
    if (gap >= widest || run == 0 || run > widest || at - first + gap + run > widest)
      return {};
    for (at += static_cast<position>(gap); run > 0; --run)
      positions.push_back(at++);
  }
  if (count < 1 || count > std::ssize(positions))
    return {};
  positions.erase(positions.begin(), positions.end() - count);
  return positions;
}

bool has_sound_state(const slice& read) {
  if (read.state == slice_state::waiting || read.leased())
    return read.due_at > 0;
  return read.due_at == 0 &&
         (read.state == slice_state::ready || (read.state == slice_state::behind && read.keyed()));
}

std::vector<value> paired_with(std::int64_t group, std::span<const std::int64_t> numbers) {
  std::vector<value> parameters;
  parameters.reserve(numbers.size() * 2);
  for (const auto number : numbers)
    parameters.insert(parameters.end(), {group, number});
  return parameters;
}

} // namespace

stored_slice::stored_slice(const row& found) : first{found.integer(3)} {
  const auto within = [&](int column, int least, int most = std::numeric_limits<int>::max()) {
    return static_cast<int>(std::clamp<std::int64_t>(found.integer(column), least, most));
  };
  content = {.id = found.integer(0),
             .state = static_cast<slice_state>(found.integer(1)),
             .priority = top_priority - within(2, 0, top_priority),
             .chain = found.integer(4),
             .due_at = found.integer(5),
             .history = {within(6, 1), within(7, 0), within(8, 0)},
             .positions = unpack(first, found.bytes(9), found.integer(10))};
  is_sound = !content.positions.empty() && has_sound_state(content) &&
             top_priority - content.priority == found.integer(2);
}

std::optional<slice> slice_table::sound_one(const row& found) {
  stored_slice read{found};
  if (read.is_sound)
    return std::move(read.content);
  if (std::ranges::none_of(damaged_,
                           [&](const auto& known) { return known.content.id == read.content.id; }))
    damaged_.push_back(std::move(read));
  return std::nullopt;
}

std::vector<slice> slice_table::select(statement sql, std::initializer_list<value> parameters) {
  write(false);
  std::vector<slice> found;
  link_.run(sql, parameters, [&](const row& next) {
    if (auto sound = sound_one(next))
      found.push_back(std::move(*sound));
  });
  return found;
}

std::vector<slice> slice_table::by_id(std::span<const std::int64_t> ids) {
  return select(SELECT_SLICES "id {in_list}", {group_, any_of{ids}});
}

std::vector<slice> slice_table::ready(std::size_t messages) {
  write(false);
  std::vector<slice> found;
  std::size_t leasable = 0;
  link_.run(SELECT_SLICES "state = 0 ORDER BY urgency, first_position LIMIT ?",
            {group_, static_cast<std::int64_t>(messages)}, [&](const row& next) {
              auto sound = leasable < messages ? sound_one(next) : std::nullopt;
              if (!sound)
                return;
              const auto& added = found.emplace_back(std::move(*sound));
              leasable += added.keyed() ? 1 : added.positions.size();
            });
  for (const auto& [id, next] : unwritten_heads_)
    found.push_back(next.head);
  std::ranges::sort(found, {}, [](const slice& next) {
    return std::pair{-next.priority, next.positions.empty() ? 0 : next.positions.front()};
  });
  return found;
}

std::vector<slice> slice_table::unordered(std::int64_t limit) {
  return select(SELECT_SLICES "key_chain = 0 ORDER BY first_position LIMIT ?", {group_, limit});
}

std::set<std::int64_t> slice_table::chains_in_use(std::span<const std::int64_t> chains) {
  flush();
  std::set<std::int64_t> used;
  link_.run_each("SELECT key_chain FROM mailroom_slices WHERE group_id = ? AND key_chain = ? "
                 "ORDER BY first_position LIMIT 1",
                 paired_with(group_, chains),
                 [&](const row& next) { used.insert(next.integer(0)); });
  return used;
}

void slice_table::free_if_headless(std::int64_t chain) {
  flush();
  bool has_head = false;
  link_.run("SELECT id FROM mailroom_slices WHERE group_id = ? AND key_chain = ? "
            "AND state + 0 <> 4 ORDER BY first_position LIMIT 1",
            {group_, chain}, [&](const row&) { has_head = true; });
  if (!has_head)
    ended_chains_.push_back(chain);
}

void slice_table::collect_positions(position from, position end, std::vector<position>& owed) {
  // Naming every state and urgency lets the index of ready slices serve.
  link_.run("SELECT first_position, positions, messages FROM mailroom_slices WHERE group_id = ? "
            "AND state IN (0, 1, 2, 3, 4) AND urgency IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9) "
            "AND first_position > ? AND first_position < ?",
            {group_, from - widest_slice, end}, [&](const row& next) {
              const auto first = next.integer(0);
              const auto positions = unpack(first, next.bytes(1), next.integer(2));
              owed.insert(owed.end(), positions.begin(), positions.end());
              for (auto at = first; positions.empty() && at < first + widest_slice; ++at)
                owed.push_back(at);
            });
}

std::int64_t slice_table::add(slice added) {
  added.id = next_id_;
  store(std::move(added));
  return next_id_++;
}

void slice_table::erase(std::int64_t id) {
  if (const auto unwritten = unwritten_heads_.extract(id);
      !unwritten || unwritten.mapped().held_until)
    erased_.push_back(id);
}

void slice_table::replace(slice changed) {
  erase(changed.id);
  if (!changed.positions.empty())
    store(std::move(changed));
}

void slice_table::advance_chain(slice head) {
  const auto held_until =
      head.state == slice_state::held ? std::optional{head.due_at} : std::nullopt;
  head.positions.erase(head.positions.begin());
  head.history = {};
  head.state = slice_state::ready;
  head.due_at = 0;
  if (head.positions.empty())
    ended_chains_.push_back(head.chain);
  if (const auto id = head.id; held_until && !head.positions.empty())
    unwritten_heads_.emplace(id, unwritten_head{std::move(head), held_until});
  else
    replace(std::move(head));
}

std::int64_t slice_table::hold_head(slice head, std::int64_t until) {
  // Stepping the old row on touches no index, and so costs a fraction of a new one.
  if (const auto found = unwritten_heads_.find(head.id);
      found != unwritten_heads_.end() && found->second.held_until == until) {
    unwritten_heads_.erase(found);
    return stepped_.emplace_back(head.id);
  }
  erase(head.id);
  head.state = slice_state::held;
  head.due_at = until;
  return add(std::move(head));
}

void slice_table::store(slice row) {
  if (row.state == slice_state::waiting)
    earliest_due_ = std::min(earliest_due_.value_or(row.due_at), row.due_at);
  if (const auto id = row.id; row.keyed() && row.state == slice_state::ready)
    unwritten_heads_.emplace(id, unwritten_head{std::move(row), {}});
  else
    stored_.push_back(std::move(row));
}

void slice_table::write(bool all) {
  if (all) {
    for (auto& [id, next] : std::exchange(unwritten_heads_, {})) {
      if (next.held_until)
        erased_.push_back(id);
      stored_.push_back(std::move(next.head));
    }
  }
  freed_work_ = freed_work_ || std::ranges::count(stored_, slice_state::ready, &slice::state) > 0;

  link_.run("UPDATE mailroom_slices SET messages = messages - 1, attempt = 1, lapses = 0, "
            "deaths = 0 WHERE group_id = ? AND id {in_list}",
            {group_, any_of{stepped_}});
  stepped_.clear();
  link_.run("DELETE FROM mailroom_slices WHERE group_id = ? AND id {in_list}",
            {group_, any_of{erased_}});
  erased_.clear();

  std::vector<std::string> packed;
  packed.reserve(stored_.size());
  std::vector<value> rows;
  for (const auto& next : stored_)
    rows.insert(rows.end(),
                {group_, next.id, static_cast<std::int64_t>(next.state),
                 top_priority - next.priority, next.positions.front(), next.chain, next.due_at,
                 next.history.attempt, next.history.lapses, next.history.deaths,
                 std::ssize(next.positions), blob{packed.emplace_back(pack(next.positions))}});
  stored_.clear();
  link_.run_each("INSERT INTO mailroom_slices (group_id, id, state, urgency, first_position, "
                 "key_chain, due_at, attempt, lapses, deaths, messages, positions) "
                 "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 rows);

  std::vector<std::int64_t> next_in_chain;
  link_.run_each("SELECT id FROM mailroom_slices WHERE group_id = ? AND key_chain = ? "
                 "ORDER BY first_position LIMIT 1",
                 paired_with(group_, std::exchange(ended_chains_, {})),
                 [&](const row& next) { next_in_chain.push_back(next.integer(0)); });
  link_.run("UPDATE mailroom_slices SET state = 0 WHERE group_id = ? AND id {in_list}",
            {group_, any_of{next_in_chain}});
  freed_work_ = freed_work_ || !next_in_chain.empty();
}

} // namespace mailroom::sql
