#pragma once

// The contract of the application's database: users' transactions, the outbox, the inbox and steps.

#include <mailroom/sql_types.hpp>
#include <mailroom/transport.hpp>

#include <map>

namespace mailroom::transports {

/// A message as it waits in the outbox.
struct outbox_row {
  std::int64_t id = 0;
  std::optional<message> packed{}; // If mailroom wrote it. Otherwise someone's SQL wrote the rest.
  std::string message_id{};
  std::string key{};
  std::string headers{}; // JSON.
  std::string payload{};
};

enum class inbox_action {
  claim,   // Only a key that is free.
  renew,   // Only a key that is free, or the holder's.
  release, // Only the holder's.
  mark,    // Any key: it has been handled.
};

enum class inbox_state { free, claimed, marked };

struct inbox_change {
  std::string_view scope;
  std::string_view key;
  inbox_action action = inbox_action::mark;
  std::int64_t holder = 0;
  inbox_state found = inbox_state::free; // Filled in: what the key was before.
};

/// Whose steps these are.
struct step_owner {
  std::string destination;
  std::string group;
  std::string subject;
};

struct step_result {
  const step_owner& owner;
  std::string_view name;
  std::string_view value;
};

/// What mailroom adds to a user's transaction as it commits.
struct closing_writes {
  std::span<const publication* const> sends{};
  bool database_is_broker = false;
  inbox_change* mark = nullptr;
  const step_result* step = nullptr;
};

enum class commit_result {
  committed,
  left_in_outbox, // Committed, with messages for the sweeper.
  done_before,    // Rolled back, because the mark or the step was already there.
};

/// A session of the pool. After a throw it is discarded, which rolls back.
class user_session {
public:
  virtual ~user_session() = default;

  virtual void set_deadline(instant deadline) = 0;
  virtual void begin() = 0;
  /// One statement, with `?` parameters. Throws database_error if the engine refuses it.
  virtual sql_result run(std::string_view sql, std::span<const sql_argument> arguments) = 0;
  virtual native_handle native() = 0;
  /// Writes to the outbox ahead of the commit.
  virtual void stash(std::span<const publication* const> sends) = 0;
  virtual commit_result commit(const closing_writes& writes) = 0;
  virtual void rollback() = 0;

  // Outside a transaction.
  virtual std::map<std::string, std::string, std::less<>> load_steps(const step_owner& owner) = 0;
  /// From now on they are kept only as long as a mark is.
  virtual void finish_steps(const step_owner& owner) = 0;
};

/// An actor's link to the database, on the terms of `connection`. To publish is to write to the
/// outbox. Calls that only look make no tables.
class database_link : public publisher {
public:
  virtual std::vector<std::string> outbox_destinations() = 0;
  /// The destination's first rows, with the sole right to send them for the time of the lease.
  /// Empty while another has that right.
  virtual std::vector<outbox_row> claim_outbox(const std::string& destination, std::int64_t holder,
                                               duration lease) = 0;
  /// Deletes the rows that were sent, and gives up the right.
  virtual void finish_outbox(const std::string& destination, std::int64_t holder,
                             std::span<const std::int64_t> sent) = 0;
  virtual outbox_status inspect_outbox() = 0;

  /// Applies the changes in order, in one transaction.
  virtual void update_inbox(std::span<inbox_change> changes) = 0;
  /// Drops some of the marks and steps that have expired. True if more remain.
  virtual bool drop_expired() = 0;
};

class database {
public:
  virtual std::unique_ptr<user_session> open_session(instant deadline) = 0;
  virtual std::unique_ptr<database_link> open_link(instant deadline) = 0;

  /// Checks that a connection of the user's own is inside a transaction on this database, and
  /// readies it for stash_through.
  virtual void adopt(native_handle connection, instant deadline) = 0;
  virtual void stash_through(native_handle connection, const publication& sends) = 0;

protected:
  ~database() = default;
};

} // namespace mailroom::transports
