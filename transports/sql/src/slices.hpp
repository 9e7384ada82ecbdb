#pragma once

#include "chunk_log.hpp"

#include <map>
#include <optional>
#include <set>
#include <utility>

namespace mailroom::sql {

// Stored numbers, which statements spell out.
enum class slice_state : std::int64_t {
  ready = 0,
  waiting = 1, // Until `due_at`.
  held = 2,    // Leased until `due_at`.
  overdue = 3, // Still leased, in the grace before it lapses.
  behind = 4,  // An earlier slice of its chain is unfinished.
};

// Any other chain is the hash of a key.
inline constexpr std::int64_t unordered_chain = 0;
inline constexpr std::int64_t keyless_chain = 1;

/// Bounds a slice's positions, so that those which cover a position can be found by index.
inline constexpr position widest_slice = 16384;

/// A row of `mailroom_slices`: messages that a group owes and that share one state. In a key's
/// chain only the first is ever leased, and the state and history are that one's.
struct slice {
  std::int64_t id =
      0; // While it is held, this is the lease: no message is claimed twice under one.
  slice_state state = slice_state::ready;
  int priority = 0;
  std::int64_t chain = unordered_chain;
  std::int64_t due_at = 0;
  transports::history history{};
  std::vector<position> positions{}; // Rising.

  bool keyed() const { return chain != unordered_chain && chain != keyless_chain; }
  bool leased() const { return state == slice_state::held || state == slice_state::overdue; }
  /// The same state, for other messages.
  slice with(std::vector<position> others) const {
    return {id, state, priority, chain, due_at, history, std::move(others)};
  }
  void wait_until(std::int64_t time, std::int64_t now) {
    state = time > now ? slice_state::waiting : slice_state::ready;
    due_at = time > now ? time : 0;
  }
};

#define SLICE_COLUMNS                                                                              \
  "id, state, urgency, first_position, key_chain, due_at, attempt, lapses, deaths, positions, "    \
  "messages"

/// A row that starts with those columns, which someone else may have damaged.
struct stored_slice {
  explicit stored_slice(const row& found);

  slice content; // With no positions if those are damaged.
  position first;
  bool is_sound;
};

/// The slices of one group, whose row the caller has locked. Writes are gathered, and go out
/// together before the next read or at flush().
class slice_table {
public:
  slice_table(session& link, std::int64_t group, std::int64_t next_id)
      : link_{link}, group_{group}, next_id_{next_id} {}

  std::vector<slice> by_id(std::span<const std::int64_t> ids);
  /// The most urgent and oldest, with at least that many messages to lease if there are.
  std::vector<slice> ready(std::size_t messages);
  std::vector<slice> unordered(std::int64_t limit);
  std::set<std::int64_t> chains_in_use(std::span<const std::int64_t> chains);
  /// Those rows that are damaged, which all the reads above leave out and note.
  std::vector<stored_slice> take_damaged() { return std::exchange(damaged_, {}); }
  /// Lets the first slice of a chain through, if none of them has its turn.
  void free_if_headless(std::int64_t chain);
  /// Adds to `owed` at least those in [from, end), and all that a damaged row could mean.
  void collect_positions(position from, position end, std::vector<position>& owed);

  /// Stores it under a new id, which it returns.
  std::int64_t add(slice added);
  void erase(std::int64_t id);
  /// Stores it under the id that it has. With no positions left it is only erased.
  void replace(slice changed);
  /// Takes the first message off a keyed slice, and lets the next of its key through.
  void advance_chain(slice head);
  /// Leases a ready slice until a time, and returns the lease.
  std::int64_t hold_head(slice head, std::int64_t until);
  void flush() { write(true); }

  std::int64_t next_id() const { return next_id_; }
  /// Whether any slice became ready, and the earliest that was set waiting.
  bool freed_work() const { return freed_work_; }
  std::optional<std::int64_t> earliest_due() const { return earliest_due_; }

private:
  std::vector<slice> select(statement sql, std::initializer_list<value> parameters);
  std::optional<slice> sound_one(const row& found);
  void store(slice row);
  void write(bool all);

  session& link_;
  std::int64_t group_;
  std::int64_t next_id_;
  std::vector<std::int64_t> erased_;
  std::vector<slice> stored_;
  std::vector<stored_slice> damaged_;
  // Ready heads of keys. The claim in the same exchange usually takes them, saving a write each.
  struct unwritten_head {
    slice head;
    std::optional<std::int64_t> held_until; // Set while its row still stands as it was leased.
  };
  std::map<std::int64_t, unwritten_head> unwritten_heads_;
  std::vector<std::int64_t> stepped_; // Rows that stay held, for their next message.
  std::vector<std::int64_t> ended_chains_;
  bool freed_work_ = false;
  std::optional<std::int64_t> earliest_due_;
};

} // namespace mailroom::sql
