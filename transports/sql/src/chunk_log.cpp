#include "chunk_log.hpp"

#include "schema.hpp"

#include <mailroom/detail/damage.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sql {
namespace {

// Large enough to spread a row's cost thinly, and small enough to read for one message's sake.
constexpr std::size_t full_chunk_bytes = 64 * 1024;
constexpr std::int64_t full_chunk_count = 512;
constexpr std::int64_t most_chunks_listed = 2048;

#define SELECT_DESTINATION                                                                         \
  "SELECT id, next_position, next_offset, special_end, trimmed_to, retrim_at, " SCHEMA_VERSION     \
  " FROM mailroom_destinations WHERE name = ?"

// The upper bound on last_position lets the index scan end.
#define SELECT_CHUNKS                                                                              \
  "SELECT " CHUNK_COLUMNS " FROM mailroom_chunks "                                                 \
  "WHERE destination_id = ? AND last_position BETWEEN ? AND ? "                                    \
  "AND (first_position < ? OR first_position > last_position) "

std::optional<destination_row> read_destination(session& link, statement sql,
                                                std::string_view name) {
  std::optional<destination_row> result;
  link.run(sql, {name}, [&](const row& found) {
    require_version(found.integer(6));
    result = {found.integer(0), found.integer(1), found.integer(2),
              found.integer(3), found.integer(4), found.integer(5)};
  });
  return result;
}

/// The whole row of `records`, or else those that can be trusted. It leaves the rest in `bytes`.
void take_records(std::string_view& bytes, std::int64_t count, std::vector<record>& taken) {
  const auto whole = bytes;
  taken.clear();
  while (std::ssize(taken) < count) {
    const auto next = record::take(bytes);
    if (!next)
      break;
    taken.push_back(*next);
  }
  if (taken.empty() || (std::ssize(taken) == count && bytes.empty()))
    return;
  // A wrong size in one record shows only at the next.
  bytes = whole.substr(taken.back().packed().data() - whole.data());
  taken.pop_back();
}

/// Stands in for a message that cannot be read. The last has the bytes, since no cursor that is
/// still in the chunk has passed it.
message damaged_message(std::int64_t destination, const chunk& holder, position at,
                        std::string_view unread) {
  const auto id_at = [&](position which) {
    return fmt::format("damaged-{}-{}", destination, which);
  };
  header_map headers;
  detail::mark_damaged(
      headers, fmt::format("the row of mailroom_chunks with destination_id {} and last_position {} "
                           "is damaged; the dead letter {} has its bytes",
                           destination, holder.last, id_at(holder.last)));
  // Only the cursor for special messages visits a chunk that has no others.
  const bool is_special = holder.specials == holder.count();
  return message_builder{""}.build(
      {.id = id_at(at),
       .payload = at == holder.last ? unread : "",
       .headers = &headers,
       .due_at = is_special ? std::optional{timestamp{}} : std::nullopt});
}

} // namespace

chunk read_chunk(const row& found) {
  chunk read{found.integer(0), found.integer(1), found.integer(2),
             found.integer(3), found.integer(4), found.integer(5)};
  // With damaged bounds it counts as one message, which then turns out to be damaged.
  if (read.first > read.last || read.first <= read.last - full_chunk_count) {
    read.specials = read.specials == read.count() ? 1 : 0;
    read.first = read.last;
  }
  read.size = std::clamp<std::int64_t>(read.size, 1, 1LL << 32);
  return read;
}

std::optional<destination_row> find_destination(session& link, std::string_view name) {
  return read_destination(link, SELECT_DESTINATION, name);
}

std::optional<destination_row> lock_if_there(session& link, std::string_view name) {
  return read_destination(link, SELECT_DESTINATION "{for_update}", name);
}

destination_row lock_destination(session& link, std::string_view name) {
  for (;;) {
    if (const auto found = lock_if_there(link, name))
      return *found;
    link.run("INSERT INTO mailroom_destinations (name) VALUES (?){if_name_free}", {name});
  }
}

/// Packs messages into rows, starting another at a gap or when one is full.
class chunk_log::writer {
public:
  explicit writer(const chunk_log& log) : log_{log} {}

  void add(position at, std::int64_t offset, std::int64_t stored_at, record item) {
    const auto packed = item.packed();
    if (at != open_.last + 1 || open_.count() == full_chunk_count ||
        bytes_.size() + packed.size() > full_chunk_bytes)
      flush();
    if (bytes_.empty())
      open_ = {.first = at, .offset = offset, .stored_at = stored_at};
    open_.last = at;
    open_.specials += item.is_special() ? 1 : 0;
    if (packed.size() > full_chunk_bytes)
      insert(packed);
    else
      bytes_.append(packed);
  }

  void flush() {
    if (!bytes_.empty())
      insert(bytes_);
    bytes_.clear();
  }

private:
  void insert(std::string_view records) {
    log_.link_.run("INSERT INTO mailroom_chunks (destination_id, last_position, first_position, "
                   "byte_offset, byte_size, specials, stored_at, records) "
                   "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   {log_.destination_, open_.last, open_.first, open_.offset, std::ssize(records),
                    open_.specials, open_.stored_at, blob{records}});
  }

  const chunk_log& log_;
  chunk open_;
  std::string bytes_;
};

void chunk_log::append(destination_row& locked, std::span<const record> records) {
  writer rows{*this};
  const auto now = link_.now();
  for (const auto item : records) {
    rows.add(locked.next_position++, locked.next_offset, now, item);
    locked.next_offset += std::ssize(item.packed());
    if (item.is_special())
      locked.special_end = locked.next_position;
  }
  rows.flush();
  link_.run("UPDATE mailroom_destinations SET next_position = ?, next_offset = ?, "
            "special_end = ?, kept = kept + ? WHERE id = ?",
            {locked.next_position, locked.next_offset, locked.special_end, std::ssize(records),
             destination_});
}

std::vector<chunk> chunk_log::chunks(position from, position end, transports::credit enough,
                                     having kind) const {
  std::vector<chunk> listed;
  auto messages = static_cast<std::int64_t>(enough.messages);
  auto bytes = static_cast<std::int64_t>(enough.bytes);
  const auto keep_while_short = [&](const row& found) {
    if (!listed.empty() && (messages <= 0 || bytes <= 0))
      return;
    const auto& next = listed.emplace_back(read_chunk(found));
    messages -= next.last - std::max(next.first, from) + 1;
    bytes -= next.size;
  };

  // Chunks may hold one message or hundreds. Asking for few at first keeps full ones cheap.
  for (std::int64_t limit = std::min<std::int64_t>(messages, 32); from < end && limit > 0;) {
    const auto before = std::ssize(listed);
    link_.run(SELECT_CHUNKS "AND (? = 0 OR specials <> 0) "
                            "AND (? = 0 OR specials <> last_position - first_position + 1) "
                            "ORDER BY last_position LIMIT ?",
              {destination_, from, end + full_chunk_count, end, kind == having::specials ? 1 : 0,
               kind == having::ordinaries ? 1 : 0, limit},
              keep_while_short);
    if (std::ssize(listed) - before < limit || bytes <= 0)
      break;
    from = listed.back().last + 1;
    limit = std::min({messages, limit * 8, most_chunks_listed - std::ssize(listed)});
  }
  return listed;
}

std::vector<chunk> chunk_log::chunks_holding(std::span<const position> wanted) const {
  constexpr position widest_gap = 64;
  std::vector<value> ranges;
  for (auto first = wanted.begin(); first != wanted.end();) {
    auto last = first;
    while (last + 1 != wanted.end() && last[1] - *last <= widest_gap)
      ++last;
    ranges.insert(ranges.end(), {destination_, *first, *last + full_chunk_count, *last + 1});
    first = last + 1;
  }

  std::vector<chunk> listed;
  link_.run_each(SELECT_CHUNKS "ORDER BY last_position", ranges, [&](const row& found) {
    const auto next = read_chunk(found);
    const auto inside = std::ranges::lower_bound(wanted, next.first);
    if (inside != wanted.end() && *inside <= next.last &&
        (listed.empty() || listed.back().last < next.first))
      listed.push_back(next);
  });
  return listed;
}

std::optional<position> chunk_log::first_since(std::int64_t time) const {
  std::optional<position> first;
  link_.run("SELECT " CHUNK_COLUMNS " FROM mailroom_chunks WHERE destination_id = ? "
            "AND stored_at >= ? ORDER BY last_position LIMIT 1",
            {destination_, time}, [&](const row& found) { first = read_chunk(found).first; });
  return first;
}

void chunk_log::read(std::span<const chunk> chunks, const visitor& visit) const {
  std::vector<value> ranges;
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    if (index > 0 && chunks[index].first == chunks[index - 1].last + 1)
      ranges.back() = chunks[index].last;
    else
      ranges.insert(ranges.end(), {destination_, chunks[index].first, chunks[index].last});
  }

  read_chunks(link_, ranges,
              [&](std::int64_t, const chunk&, position at, record item) { visit(at, item); });
}

std::int64_t chunk_log::offset_of(const chunk& holder, position wanted) const {
  auto offset = holder.offset;
  if (wanted > holder.first)
    read({&holder, 1},
         [&](position at, record item) { offset += at < wanted ? std::ssize(item.packed()) : 0; });
  return offset;
}

position chunk_log::first_from_offset(const chunk& holder, std::int64_t wanted) const {
  if (wanted <= holder.offset)
    return holder.first;
  if (wanted >= holder.offset + holder.size || holder.count() == 1)
    return holder.last + 1;
  auto first = holder.first;
  auto offset = holder.offset;
  read({&holder, 1}, [&](position, record item) {
    first += offset < wanted ? 1 : 0;
    offset += std::ssize(item.packed());
  });
  return first;
}

std::int64_t chunk_log::thin(std::span<const chunk> chunks,
                             const std::function<bool(position)>& keep) {
  std::vector<position> changed;
  std::vector<chunk> split;
  std::int64_t dropped = 0;
  for (const auto& next : chunks) {
    std::int64_t kept = 0;
    for (auto at = next.first; at <= next.last; ++at)
      kept += keep(at) ? 1 : 0;
    if (kept == next.count())
      continue;
    dropped += next.count() - kept;
    changed.push_back(next.last);
    if (kept > 0)
      split.push_back(next);
  }
  if (dropped == 0)
    return 0;

  struct survivor {
    position at;
    std::int64_t offset;
    message body;
  };
  std::vector<survivor> survivors;
  message_builder copies{""};
  std::int64_t offset = 0;
  read(split, [&](position at, record item) {
    if (const auto* from = chunk_at(split, at); at == from->first)
      offset = from->offset;
    if (keep(at))
      survivors.push_back({at, offset, copies.copy(item)});
    offset += std::ssize(item.packed());
  });

  link_.run("DELETE FROM mailroom_chunks WHERE destination_id = ? AND last_position {in_list}",
            {destination_, any_of{changed}});
  writer rows{*this};
  const chunk* source = nullptr;
  for (const auto& next : survivors) {
    // Pieces of two chunks are never joined: a reader who listed one of them must find its pieces.
    if (std::exchange(source, chunk_at(split, next.at)) != chunk_at(split, next.at))
      rows.flush();
    rows.add(next.at, next.offset, source->stored_at, next.body);
  }
  rows.flush();
  link_.run("UPDATE mailroom_destinations SET kept = kept - ? WHERE id = ?",
            {dropped, destination_});
  return dropped;
}

void read_chunks(session& link, std::span<const value> ranges, const chunk_visitor& visit) {
  std::vector<record> sound;
  link.run_each("SELECT " CHUNK_COLUMNS ", destination_id, records FROM mailroom_chunks "
                "WHERE destination_id = ? AND last_position BETWEEN ? AND ? ORDER BY last_position",
                ranges, [&](const row& found) {
                  const auto holder = read_chunk(found);
                  const auto destination = found.integer(6);
                  auto unread = found.bytes(7);
                  take_records(unread, holder.count(), sound);
                  auto at = holder.first;
                  for (const auto item : sound)
                    visit(destination, holder, at++, item);
                  for (; at <= holder.last; ++at)
                    visit(destination, holder, at,
                          damaged_message(destination, holder, at, unread));
                });
}

const chunk* chunk_at(std::span<const chunk> chunks, position wanted) {
  const auto found = std::ranges::lower_bound(chunks, wanted, {}, &chunk::last);
  return found != chunks.end() && found->first <= wanted ? &*found : nullptr;
}

} // namespace mailroom::sql
