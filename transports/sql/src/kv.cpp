#include "kv.hpp"

#include "schema.hpp"

#include <mailroom/detail/damage.hpp>
#include <mailroom/detail/stable_hash.hpp>
#include <mailroom/detail/varint.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace mailroom::sql {
namespace {

using namespace transports;

constexpr std::int64_t rows_a_step = 256;
constexpr std::int64_t ids_a_space = 1LL << 32;
constexpr std::int64_t pushes_kept_ms = 60'000;
// Pushes are numbered under this entry's row lock, so they commit in order and a reader skips none.
constexpr std::string_view own_space = "#";
constexpr std::string_view last_push_key = "pushes";

std::int64_t first_id(std::string_view space) {
  return static_cast<std::int64_t>(detail::stable_hash(space) % 0x7fff'ffff) * ids_a_space;
}

std::int64_t id_of(std::string_view space, std::string_view key) {
  return first_id(space) + static_cast<std::int64_t>(detail::stable_hash(key) % ids_a_space);
}

/// The entries whose keys have one hash: nearly always one.
struct kv_row {
  std::map<std::string, kv_entry> entries;
  bool is_stored = false;

  bool is_damaged = false; // Every key with its hash then reads as damaged, until one is written.
  std::int64_t expires_at = 0;

  void unpack(std::int64_t id, std::string_view bytes) {
    is_stored = true;
    // An empty row that expires at 0 is one that was made to be locked.
    is_damaged = bytes.empty() && expires_at != 0;
    while (!bytes.empty() && !is_damaged) {
      const auto key = detail::take_sized(bytes).value_or("");
      const auto end = static_cast<std::int64_t>(detail::take_varint(bytes).value_or(0));
      const auto value = detail::take_sized(bytes);
      const auto gap = key.find(' ');
      is_damaged = !value || gap == std::string_view::npos ||
                   id_of(key.substr(0, gap), key.substr(gap + 1)) != id;
      entries[std::string{key}] = {std::string{value.value_or("")}, timestamp{duration{end}}};
    }
    if (is_damaged)
      entries.clear();
  }

  bool is_changed() const {
    return std::ranges::any_of(entries, [](const auto& one) { return one.second.changed; });
  }

  /// Returns when the first of them expires.
  std::int64_t pack(std::string& bytes) const {
    auto first_end = timestamp::max();
    for (const auto& [key, entry] : entries) {
      if (!entry.value)
        continue;
      detail::put_sized(bytes, key);
      detail::put_varint(bytes, entry.expires_at.time_since_epoch().count());
      detail::put_sized(bytes, *entry.value);
      first_end = std::min(first_end, entry.expires_at);
    }
    return first_end.time_since_epoch().count();
  }
};

/// The rows of one transaction.
class kv_rows {
public:
  explicit kv_rows(session& link) : link_{link} {}

  void want(std::int64_t id) { rows_.try_emplace(id); }
  kv_entry& at(std::string_view space, std::string_view key) {
    auto& holder = rows_.at(id_of(space, key));
    const auto [entry, is_new] = holder.entries.try_emplace(full_key(space, key));
    if (is_new && holder.is_damaged)
      entry->second.value = detail::damaged_value;
    return entry->second;
  }

  /// In the order of their ids, as everywhere. Only a row that exists can be locked.
  void lock() {
    std::vector<value> empty_rows;
    for (const auto& [id, unread] : rows_)
      empty_rows.insert(empty_rows.end(), {id, 0, blob{""}});
    link_.run_each("INSERT INTO mailroom_kv (id, expires_at, entries) VALUES (?, ?, ?){or_lock_id}",
                   empty_rows);
  }

  void read() {
    std::vector<std::int64_t> ids;
    ids.reserve(rows_.size());
    for (const auto& [id, unread] : rows_)
      ids.push_back(id);
    read_with_version(link_, VERSION_AND_ROWS("mailroom_kv", "t.expires_at, t.entries"), ids,
                      [&](const row& found) {
                        auto& read = rows_.at(found.integer(1));
                        read.expires_at = found.integer(2);
                        read.unpack(found.integer(1), found.bytes(3));
                      });
  }

  /// Erases all of a space, which for a damaged row goes by its id.
  void clear(std::string_view space) {
    const auto start = full_key(space);
    for (auto& [id, next] : rows_) {
      if (next.is_damaged && id / ids_a_space == first_id(space) / ids_a_space)
        next = {.is_stored = true};
      for (auto& [key, entry] : next.entries)
        if (key.starts_with(start))
          entry = {.changed = true};
    }
  }

  /// Each row that was due is written again or deleted, so none is met twice.
  void drop_expired(std::int64_t now) {
    for (auto& [id, next] : rows_) {
      if (next.expires_at > now)
        continue;
      next.is_damaged = false;
      for (auto& [key, entry] : next.entries) {
        if (entry.expires_at.time_since_epoch().count() <= now)
          entry.value.reset();
        entry.changed = true;
      }
    }
  }

  void write() {
    std::vector<std::string> packed;
    packed.reserve(rows_.size());
    std::vector<std::int64_t> emptied;
    std::vector<value> updated;
    std::vector<value> added;
    for (const auto& [id, next] : rows_) {
      if (next.is_damaged && !next.is_changed())
        continue;
      if (next.is_damaged)
        log::error(
            fmt::format("the row of mailroom_kv with id {} was damaged, and is replaced", id));
      auto& bytes = packed.emplace_back();
      const auto expires_at = next.pack(bytes);
      if (bytes.empty()) {
        if (next.is_stored)
          emptied.push_back(id);
      } else if (next.is_changed()) {
        auto& rows = next.is_stored ? updated : added;
        rows.insert(rows.end(), {expires_at, blob{bytes}, id});
      }
    }
    link_.run("DELETE FROM mailroom_kv WHERE id {in_list}", {any_of{emptied}});
    link_.run_each("UPDATE mailroom_kv SET expires_at = ?, entries = ? WHERE id = ?", updated);
    link_.run_each("INSERT INTO mailroom_kv (expires_at, entries, id) VALUES (?, ?, ?)", added);
  }

private:
  session& link_;
  std::map<std::int64_t, kv_row> rows_;
};

/// With the entry missing or damaged, the numbers go on from the pushes that are still kept.
std::int64_t push_number(session& link, const kv_entry& last) {
  const auto digits = last.value.value_or("").substr(0, 18);
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (number <= 0)
    link.run("SELECT MAX(id) FROM mailroom_pushes", {},
             [&](const row& found) { number = found.integer(0); });
  return number;
}

bool only_reads(const kv_operation& next) {
  return next.action == kv_action::none ||
         (next.action == kv_action::read && next.lifetime == duration::zero());
}

class sql_kv_link final : public kv_link {
public:
  sql_kv_link(std::shared_ptr<store> shared, instant deadline)
      : store_{std::move(shared)}, deadline_{deadline},
        link_{store_->engine->open(deadline, {}, purpose::ours)} {
    migrate(*link_, *store_->engine);
  }

  void set_deadline(instant deadline) override { link_->set_deadline(deadline_ = deadline); }

  void run(std::span<kv_operation> batch) override {
    const bool writes = !std::ranges::all_of(batch, only_reads);
    auto rows = fetch_with_retries(batch, writes);
    const timestamp now{duration{link_->now()}};
    for (auto& next : batch) {
      if (next.action == kv_action::clear)
        rows.clear(next.space);
      else
        apply(next, now, [&](auto key) -> kv_entry& { return rows.at(next.space, key); });
    }
    if (!writes)
      return;
    push(batch, rows, now.time_since_epoch().count());
    rows.write();
    link_->commit();
  }

  bool tidy() override {
    require_version(*link_);
    const auto now = link_->now();
    kv_rows rows{*link_};
    std::int64_t expired = 0;
    link_->run("SELECT id FROM mailroom_kv WHERE expires_at <= ? ORDER BY expires_at LIMIT ?",
               {now, rows_a_step}, [&](const row& found) {
                 rows.want(found.integer(0));
                 ++expired;
               });
    std::vector<std::int64_t> pushes;
    link_->run("SELECT id, expires_at FROM mailroom_pushes ORDER BY id LIMIT ?", {rows_a_step},
               [&](const row& found) {
                 if (found.integer(1) <= now)
                   pushes.push_back(found.integer(0));
               });
    if (expired == 0 && pushes.empty())
      return false;

    begin_with(rows);
    rows.read();
    rows.drop_expired(now);
    rows.write();
    link_->run("DELETE FROM mailroom_pushes WHERE id {in_list}", {any_of{pushes}});
    link_->commit();
    return std::max(expired, std::ssize(pushes)) == rows_a_step;
  }

private:
  /// Nothing is written yet, so it is safe to repeat. InnoDB can call it a deadlock when two wait
  /// for a row that a third has deleted.
  kv_rows fetch_with_retries(std::span<kv_operation> batch, bool writes) {
    for (int retries = 2;; --retries) {
      try {
        return fetch(batch, writes);
      } catch (const needs_repair&) {
        throw;
      } catch (const unavailable&) {
        if (retries == 0 || steady_now() >= deadline_)
          throw;
      }
      link_.reset();
      link_ = store_->engine->open(deadline_, {}, purpose::ours);
    }
  }

  kv_rows fetch(std::span<kv_operation> batch, bool writes) {
    kv_rows rows{*link_};
    for (auto& next : batch) {
      for (const auto key : keys_of(next))
        rows.want(id_of(next.space, key));
      if (next.push)
        rows.want(id_of(own_space, last_push_key));
      if (next.action == kv_action::clear)
        want_page(rows, next);
    }
    if (writes)
      begin_with(rows);
    rows.read();
    return rows;
  }

  void begin_with(kv_rows& rows) {
    link_->begin(access::write);
    if (!store_->engine->dialect().or_lock_id.empty())
      rows.lock();
  }

  void want_page(kv_rows& rows, kv_operation& clearing) {
    const auto first = first_id(clearing.space);
    std::int64_t last = clearing.value ? std::stoll(*clearing.value) : first - 1;
    std::int64_t count = 0;
    link_->run("SELECT id FROM mailroom_kv WHERE id > ? AND id < ? ORDER BY id LIMIT ?",
               {last, first + ids_a_space, rows_a_step}, [&](const row& found) {
                 rows.want(last = found.integer(0));
                 ++count;
               });
    clearing.applied = count < rows_a_step;
    clearing.found = std::to_string(last);
  }

  void push(std::span<const kv_operation> batch, kv_rows& rows, std::int64_t now) {
    std::vector<value> pushes;
    for (const auto& next : batch) {
      if (!next.applied || !next.push)
        continue;
      auto& last = rows.at(own_space, last_push_key);
      const std::int64_t position = push_number(*link_, last) + 1;
      last = {.value = std::to_string(position), .changed = true};
      pushes.insert(pushes.end(),
                    {position, now + pushes_kept_ms, blob{next.space}, blob{*next.push}});
    }
    link_->run_each(
        "INSERT INTO mailroom_pushes (id, expires_at, channel, payload) VALUES (?, ?, ?, ?)",
        pushes);
    if (!pushes.empty())
      link_->announce(pushes_announcement);
  }

  std::shared_ptr<store> store_;
  instant deadline_;
  std::unique_ptr<session> link_;
};

} // namespace

std::int64_t last_push(session& link) {
  kv_rows rows{link};
  rows.want(id_of(own_space, last_push_key));
  rows.read();
  return push_number(link, rows.at(own_space, last_push_key));
}

std::unique_ptr<kv_link> open_kv_link(std::shared_ptr<store> shared, instant deadline) {
  return std::make_unique<sql_kv_link>(std::move(shared), deadline);
}

} // namespace mailroom::sql
