#include "inbox.hpp"

#include "schema.hpp"

#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/detail/varint.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>

// Keys that differ only in their last two bytes share a row, so that the ids of a batch, or a run
// of order numbers, cost one write between them. The row's id is a hash of the rest, which the row
// also holds in full, so keys of any length never collide.

namespace mailroom::sql {
namespace {

using detail::put_varint;
using detail::take_varint;
using transports::inbox_action;
using transports::inbox_state;

constexpr std::size_t ending_size = 2;
constexpr std::int64_t nobody = 0;

struct entry {
  std::uint32_t ending = 0;
  std::int64_t holder = nobody; // A mark has none.
  std::int64_t until = 0;
};

std::string_view stem_of(std::string_view key) {
  return key.substr(0, key.size() - std::min(key.size(), ending_size));
}

std::uint32_t ending_of(std::string_view key) {
  std::uint32_t ending = 1;
  for (const auto byte : key.substr(stem_of(key).size()))
    ending = ending << 8 | static_cast<unsigned char>(byte);
  return ending;
}

/// Empty if they are damaged.
std::vector<entry> take_entries(std::string_view& bytes) {
  constexpr std::uint64_t endings = 2 << 8 * ending_size;
  std::vector<entry> entries;
  entry next;
  for (auto count = take_varint(bytes).value_or(0); count > 0; --count) {
    const auto step = take_varint(bytes).value_or(0);
    if (step >> 1 == 0 || next.ending + (step >> 1) >= endings)
      return {};
    next.ending += static_cast<std::uint32_t>(step >> 1);
    if ((step & 1) != 0) {
      next.holder = static_cast<std::int64_t>(take_varint(bytes).value_or(0));
      next.until = static_cast<std::int64_t>(take_varint(bytes).value_or(0));
    }
    if (next.until <= 0 || next.until >= 1LL << 44)
      return {};
    entries.push_back(next);
  }
  return entries;
}

/// A row of `mailroom_inbox`: for each stem, its entries in order of ending.
struct inbox_row {
  std::map<std::string, std::vector<entry>> stems;
  bool changed = false;

  /// False if it is damaged. The stems before the damage are kept.
  bool unpack(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto stem = detail::take_sized(bytes);
      auto entries = take_entries(bytes);
      if (!stem || entries.empty())
        return false;
      stems[std::string{*stem}] = std::move(entries);
    }
    return true;
  }

  /// Leaves out what has expired, and returns when the rest will have.
  std::int64_t pack(std::int64_t now, std::string& bytes) {
    std::int64_t expires_at = 0;
    for (auto& [stem, entries] : stems) {
      std::erase_if(entries, [now](const entry& next) { return next.until <= now; });
      if (entries.empty())
        continue;
      detail::put_sized(bytes, stem);
      put_varint(bytes, entries.size());
      entry last;
      for (const auto& next : entries) {
        const bool differs = next.holder != last.holder || next.until != last.until;
        put_varint(bytes, std::uint64_t{next.ending - last.ending} << 1 | (differs ? 1 : 0));
        if (differs) {
          put_varint(bytes, static_cast<std::uint64_t>(next.holder));
          put_varint(bytes, static_cast<std::uint64_t>(next.until));
        }
        expires_at = std::max(expires_at, next.until);
        last = next;
      }
    }
    return expires_at;
  }
};

/// The changes from `first` on that share a stem.
struct stem_run {
  std::size_t first;
  std::string stem;
  std::int64_t row_id;
};

std::vector<stem_run> runs_of(std::span<const transports::inbox_change> changes) {
  std::vector<stem_run> runs;
  for (std::size_t index = 0; index < changes.size(); ++index) {
    const auto& next = changes[index];
    if (index > 0 && next.scope == changes[index - 1].scope &&
        stem_of(next.key) == stem_of(changes[index - 1].key))
      continue;
    std::string stem;
    detail::put_sized(stem, next.scope);
    stem += stem_of(next.key);
    const auto row_id = static_cast<std::int64_t>(detail::stable_hash(stem) >> 1);
    runs.push_back({index, std::move(stem), row_id});
  }
  return runs;
}

/// True if it changed anything.
bool apply(transports::inbox_change& change, std::vector<entry>& entries, const store& shared,
           std::int64_t now) {
  const auto ending = ending_of(change.key);
  auto place = std::ranges::lower_bound(entries, ending, {}, &entry::ending);
  if (place == entries.end() || place->ending != ending)
    place = entries.insert(place, {ending});
  change.found = place->until <= now       ? inbox_state::free
                 : place->holder == nobody ? inbox_state::marked
                                           : inbox_state::claimed;
  const bool is_ours = change.found == inbox_state::claimed && place->holder == change.holder;

  if (change.action == inbox_action::mark && change.found != inbox_state::marked)
    *place = {ending, nobody, now + shared.mark_time.count()};
  else if (change.action == inbox_action::release && is_ours)
    place->until = 0;
  else if ((change.action == inbox_action::claim && change.found == inbox_state::free) ||
           (change.action == inbox_action::renew && (change.found == inbox_state::free || is_ours)))
    *place = {ending, change.holder, now + shared.claim_time.count()};
  else
    return false;
  return true;
}

void lock_and_read(session& link, const store& shared, std::map<std::int64_t, inbox_row>& rows) {
  std::vector<std::int64_t> ids;
  std::vector<value> empty_rows;
  for (const auto& [id, unread] : rows) {
    ids.push_back(id);
    empty_rows.insert(empty_rows.end(), {id, 0, blob{""}});
  }
  // Only a row that exists can be locked.
  if (!shared.engine->dialect().or_lock_id.empty())
    link.run_each(
        "INSERT INTO mailroom_inbox (id, expires_at, entries) VALUES (?, ?, ?){or_lock_id}",
        empty_rows);
  read_with_version(
      link, VERSION_AND_ROWS("mailroom_inbox", "t.entries"), ids, [&](const row& found) {
        auto& read = rows.at(found.integer(1));
        read.changed = !read.unpack(found.bytes(2));
        if (read.changed)
          log::error(
              fmt::format("the row of mailroom_inbox with id {} was damaged, so duplicates of "
                          "the messages that it marked can be handled again",
                          found.integer(1)));
      });
}

void write(session& link, std::map<std::int64_t, inbox_row>& rows, std::int64_t now) {
  std::vector<std::int64_t> changed;
  std::vector<std::string> packed;
  packed.reserve(rows.size());
  std::vector<value> kept;
  for (auto& [id, next] : rows) {
    if (!next.changed)
      continue;
    changed.push_back(id);
    if (const auto expires_at = next.pack(now, packed.emplace_back()); expires_at > 0)
      kept.insert(kept.end(), {id, expires_at, blob{packed.back()}});
  }
  link.run("DELETE FROM mailroom_inbox WHERE id {in_list}", {any_of{changed}});
  link.run_each("INSERT INTO mailroom_inbox (id, expires_at, entries) VALUES (?, ?, ?)", kept);
}

} // namespace

void update_inbox(session& link, const store& shared, std::span<transports::inbox_change> changes) {
  const auto runs = runs_of(changes);
  std::map<std::int64_t, inbox_row> rows;
  for (const auto& run : runs)
    rows.try_emplace(run.row_id);
  lock_and_read(link, shared, rows);

  const auto now = link.now();
  for (auto run = runs.begin(); run != runs.end(); ++run) {
    auto& holder = rows.at(run->row_id);
    auto& entries = holder.stems[run->stem];
    const auto end = run + 1 == runs.end() ? changes.size() : run[1].first;
    for (auto& change : changes.subspan(run->first, end - run->first))
      holder.changed = apply(change, entries, shared, now) || holder.changed;
  }
  write(link, rows, now);
}

} // namespace mailroom::sql
