#pragma once

// All that an SQL engine supplies. The transport above it is the same for every engine.

#include <mailroom/backend.hpp>
#include <mailroom/sql_types.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace mailroom::sql {

/// The spellings that fill the `{name}` slots of a statement.
struct dialect {
  std::string_view serial_key;  // A generated primary key whose values are never used twice.
  std::string_view name;        // Text that is compared byte for byte.
  std::string_view bytes;       // Bytes of any length.
  std::string_view short_bytes; // Up to 255 bytes, fit for a key.
  std::string_view text;        // Text of any length.
  std::string_view new_id;      // An expression for a random id.
  std::string_view now;         // An expression for milliseconds since 1970.
  std::string_view integer;     // What to cast to, for 64 bits.
  std::string_view table;       // Ends a table's definition.
  std::string_view keyed_table; // Ends one that is best stored in the order of its key.
  std::string_view only_due;    // Ends an index, to leave out the rows with `due_at = 0`.
  std::string_view tune_chunks; // A statement that sets how the table is stored, if any.
  std::string_view tune_slices; // Likewise.
  std::string_view tune_outbox; // Likewise.
  std::string_view or_lock_id;  // Ends an insert that locks the row when its `id` is taken.
  std::string_view for_update;  // Ends a query that must lock its rows.
  std::string_view in_list;     // Compares with an `any_of` parameter.
  std::string_view
      if_name_free;            // Ends an insert that does nothing when a key with `name` is taken.
  std::string_view has_schema; // A query with a row if the table `mailroom_schema` exists.

  std::string render(std::string_view sql) const;
};

/// SQL with `?` parameters and a dialect's slots. It is a literal, so its address identifies it.
struct statement {
  consteval statement(const char* literal) : text{literal} {
    for (std::string_view rest = literal; !rest.empty(); rest.remove_prefix(1))
      arity += rest.front() == '?' || rest.starts_with("{in_list}") ? 1 : 0;
  }

  /// For `INSERT ... VALUES (...)`, the length of what precedes VALUES. Servers take many rows
  /// much faster in one statement.
  std::optional<std::size_t> insert_head() const;

  const char* text;
  std::size_t arity = 0;
};

struct blob {
  std::string_view bytes;
};

/// An engine may as well run the statement once for each number.
struct any_of {
  std::span<const std::int64_t> numbers;
};

using value = std::variant<std::int64_t, std::string_view, blob, any_of>;

/// Good until the callback that received it returns. NULL reads as 0 or as empty.
class row {
public:
  virtual std::int64_t integer(int column) const = 0;
  virtual std::string_view bytes(int column) const = 0;

protected:
  ~row() = default;
};

/// It may not use the session.
using row_reader = std::function<void(const row&)>;

enum class access {
  read,    // Sees one snapshot.
  write,   // Each statement sees all that was committed before it.
  migrate, // As `write`, and beside no other migration.
  user,    // As `write`, with no limit on its time, and with refusals thrown as database_error.
};

enum class purpose {
  ours,  // Tuned for mailroom's tables.
  users, // Left as the server's owner set it up.
};

/// One link to the engine, used by one thread. Destroying it rolls back.
class session {
public:
  virtual ~session() = default;

  virtual void set_deadline(instant deadline) = 0;
  virtual void begin(access kind) = 0;
  /// Returns once the transaction is durable.
  virtual void commit() = 0;
  virtual void rollback() = 0;

  /// Runs the statement once for each set of its parameters. With no reader, an engine may put
  /// off the round trip until the next read or the commit. A query needs no transaction.
  void run_each(statement sql, std::span<const value> parameters, const row_reader& reader = {});
  void run(statement sql, std::initializer_list<value> parameters = {},
           const row_reader& reader = {}) {
    run_each(sql, parameters, reader);
  }

  /// The engine's clock, in milliseconds since 1970.
  virtual std::int64_t now() = 0;
  /// Why the engine cannot take a value of this many bytes, if it cannot.
  virtual std::optional<std::string> refuses_size(std::size_t /*bytes*/) const { return {}; }

  /// The commit will wake those who watch the destination, in any process.
  virtual void announce(const std::string& destination) = 0;
  /// Calls the waker, at least once, for an announcement made after the transaction began. False
  /// if the engine has no way to.
  virtual bool watch(const std::string& destination) = 0;

  // In a user's transaction.
  virtual transports::sql_result
  run_for_user(std::string_view sql, std::span<const transports::sql_argument> arguments) = 0;
  virtual native_handle native() = 0;
  /// False if it has failed or ended, as code with the native handle can bring about.
  virtual bool in_transaction() const = 0;
  /// It is about to take locks that peers need, so the server should no longer let it stand idle.
  virtual void limit_idling() {}

protected:
  /// As run_each, given at least one run and no empty list.
  virtual void execute(statement sql, std::span<const value> parameters, std::size_t runs,
                       const row_reader& reader) = 0;
};

class database {
public:
  virtual ~database() = default;

  /// What to call it in an error, with no secret.
  virtual const std::string& name() const = 0;
  virtual const sql::dialect& dialect() const = 0;
  virtual std::unique_ptr<session> open(instant deadline, transports::waker wake, purpose use) = 0;

  /// Checks a connection of the user's own. False if its tables must be made through another.
  virtual bool adopt(native_handle connection) const = 0;
  virtual void run_through(native_handle connection, std::string_view sql,
                           std::span<const transports::sql_argument> arguments) const = 0;
};

/// What sets up an empty database.
std::string schema_script(const dialect& spelling);

std::vector<transports::sql_argument> as_arguments(std::span<const value> values);
void require_argument_count(std::size_t parameters, std::size_t arguments);
void require_user_transaction(bool is_open);

std::unique_ptr<transports::transport> make_transport(std::unique_ptr<database> engine,
                                                      const settings& from);

} // namespace mailroom::sql
