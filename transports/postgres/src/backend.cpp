#include "binary.hpp"
#include "notifications.hpp"
#include "parameters.hpp"
#include "user_sql.hpp"

#include <mailroom/log.hpp>
#include <mailroom/sql/server_clock.hpp>

#include <fmt/format.h>

#include <atomic>
#include <map>

namespace mailroom::postgres {
namespace {

constexpr sql::dialect dialect{
    .serial_key = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    .name = "TEXT COLLATE \"C\"",
    .bytes = "BYTEA",
    .short_bytes = "BYTEA",
    .text = "TEXT",
    .new_id = "CAST(gen_random_uuid() AS TEXT)",
    .now = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
    .integer = "BIGINT",
    .only_due = " WHERE due_at > 0",
    // The server's own compression would cost more than all else that a send does. Vacuum goes by
    // the number of dead rows, and at full speed, since both tables turn over in seconds.
    .tune_chunks = "ALTER TABLE mailroom_chunks ALTER records SET STORAGE EXTERNAL, SET ("
                   "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0, "
                   "toast.autovacuum_vacuum_scale_factor = 0.01, "
                   "toast.autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false, "
                   "toast.vacuum_truncate = false)",
    .tune_slices = "ALTER TABLE mailroom_slices SET (fillfactor = 45, "
                   "autovacuum_vacuum_scale_factor = 0.01, "
                   "autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false)",
    .tune_outbox = "ALTER TABLE mailroom_outbox ALTER payload SET STORAGE EXTERNAL, SET ("
                   "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0, "
                   "vacuum_truncate = false)",
    .or_lock_id = " ON CONFLICT (id) DO UPDATE SET expires_at = 0 WHERE false",
    .for_update = " FOR UPDATE",
    .in_list = "= ANY (?)",
    .if_name_free = " ON CONFLICT DO NOTHING",
    // Not to_regclass, whose cache can miss a table made while this session waited for the lock.
    .has_schema = "SELECT 1 FROM pg_catalog.pg_tables WHERE tablename = 'mailroom_schema' "
                  "AND schemaname = ANY (current_schemas(false))",
};

struct server {
  transports::server_access access;
  std::string name;
  duration timeout;
  duration idle_limit;
  mutable std::atomic_flag has_warned{};
};

/// The tables swing between empty and huge, so their statistics mislead: the planner is held to
/// the indexes that each statement was written for.
std::string session_settings(const server& to, bool for_one_transaction) {
  return fmt::format(
      "SELECT set_config(name, value, {}) FROM (VALUES ('enable_seqscan', 'off'), "
      "('enable_bitmapscan', 'off'), ('enable_sort', 'off'), ('jit', 'off'), "
      "('plan_cache_mode', 'force_generic_plan'), ('lock_timeout', '{}'), "
      "('idle_in_transaction_session_timeout', '{}'), ('synchronous_commit', "
      "replace(current_setting('synchronous_commit'), 'off', 'on'))) AS wanted (name, value)",
      for_one_transaction, std::min<duration>(to.timeout, std::chrono::hours{1}).count(),
      to.idle_limit.count());
}

class server_session final : public sql::session {
public:
  server_session(const server& to, instant deadline, transports::waker wake, sql::purpose use)
      : server_{to}, wake_{std::move(wake)}, wire_{to.access, deadline} {
    // Users' code may drop prepared statements, so their sessions keep as little as a pooler's.
    if (use == sql::purpose::users)
      return;
    // A pooler answers the start-up with a process id of its own making.
    run("SELECT pg_backend_pid(), current_setting('fsync')", {}, [&](const sql::row& found) {
      pooled_ = found.integer(0) != PQbackendPID(wire_.get());
      if (found.bytes(1) == "off" && !to.has_warned.test_and_set())
        log::warn(
            fmt::format("{} can lose confirmed sends in a power cut; turn its fsync on", to.name));
    });
    settings_ = session_settings(to, pooled_);
    if (!pooled_) {
      wire_.queue(settings_.c_str());
      wire_.exchange();
    }
  }

  void set_deadline(instant deadline) override { wire_.set_deadline(deadline); }

  void begin(sql::access kind) override {
    wire_.queue(kind == sql::access::read ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                                          : "BEGIN ISOLATION LEVEL READ COMMITTED");
    if (kind == sql::access::user) {
      // At once, so that a connection which died in the pool is found out before any work is done.
      wire_.exchange();
      return wire_.serve_user();
    }
    if (pooled_ && !settings_.empty())
      wire_.queue(settings_.c_str());
    if (kind == sql::access::migrate)
      wire_.queue("SELECT pg_advisory_xact_lock(7881696737388490605)"); // "mailroom" in ASCII.
    if (notifications_)
      notifications_->catch_up();
  }

  void commit() override {
    // NOTIFY takes a lock of the whole server through the commit, so there is one a destination.
    for (const auto& destination : std::exchange(announced_, {}))
      run("SELECT pg_notify('mailroom', ?)", {destination});
    wire_.queue("COMMIT");
    wire_.exchange();
  }

  void rollback() override {
    announced_.clear();
    wire_.queue("ROLLBACK");
    wire_.exchange();
  }

  transports::sql_result
  run_for_user(std::string_view sql, std::span<const transports::sql_argument> arguments) override {
    const auto ours = wire_.queue_length();
    wire_.queued(user_statement{sql, arguments}.send(PQsendQueryParams, wire_.pipeline()));
    transports::sql_result result;
    wire_.exchange([&](std::size_t place, PGresult* rows) {
      if (place == ours)
        result = read_result(rows);
    });
    return result;
  }

  native_handle native() override { return wire_.lend(); }

  bool in_transaction() const override {
    return wire_.queue_length() > 0 || PQtransactionStatus(wire_.get()) == PQTRANS_INTRANS;
  }

  void limit_idling() override {
    run("SELECT set_config('idle_in_transaction_session_timeout', ?, true)",
        {std::to_string(server_.idle_limit.count())});
  }

  std::int64_t now() override {
    return clock_.now(*this,
                      "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)");
  }

  void announce(const std::string& destination) override { announced_.insert(destination); }

  bool watch(const std::string& destination) override {
    // A pooler in transaction mode hands the listening connection to others.
    if (pooled_)
      return false;
    if (!notifications_)
      notifications_.emplace(server_.access, wake_, server_.timeout);
    notifications_->watch(destination);
    return true;
  }

private:
  void execute(sql::statement sql, std::span<const sql::value> parameters, std::size_t runs,
               const sql::row_reader& reader) override {
    const bool as_arrays = runs > 1 && sql.insert_head();
    std::string name;
    std::size_t first_result = 0;
    for (std::size_t run = 0; run < (as_arrays ? 1 : runs); ++run) {
      bound_parameters bound;
      for (std::size_t index = 0; index < sql.arity; ++index) {
        if (as_arrays)
          bound.add_column(parameters.subspan(index), sql.arity);
        else
          bound.add(parameters[run * sql.arity + index]);
      }
      if (run == 0) {
        name = prepare(sql, as_arrays, bound);
        first_result = wire_.queue_length();
      }
      wire_.queued(PQsendQueryPrepared(wire_.pipeline(), name.c_str(), bound.count(),
                                       bound.values.data(), bound.lengths.data(),
                                       bound.formats.data(), 1));
    }
    if (reader)
      wire_.exchange([&](std::size_t place, const PGresult* rows) {
        if (place >= first_result)
          read_rows(rows, reader);
      });
  }

  /// Behind a pooler only the unnamed statement is safe, since it is prepared anew each time.
  std::string prepare(sql::statement sql, bool as_arrays, const bound_parameters& bound) {
    const auto [known, is_new] = names_.try_emplace(
        {sql.text, as_arrays}, pooled_ ? "" : fmt::format("mailroom_{}", names_.size()));
    if (is_new || pooled_) {
      std::string text = sql.text;
      if (as_arrays)
        text.replace(*sql.insert_head(), std::string_view{"VALUES"}.size(), "SELECT * FROM unnest");
      std::size_t count = 0;
      wire_.queued(PQsendPrepare(wire_.pipeline(), known->second.c_str(),
                                 with_numbered_parameters(dialect.render(text), count).c_str(),
                                 bound.count(), bound.types.data()));
    }
    return known->second;
  }

  const server& server_;
  transports::waker wake_;
  std::optional<notifications> notifications_; // Before the wire, whose locks must go first.
  wire wire_;
  bool pooled_ = true; // Until it is known not to be.
  std::string settings_;
  std::map<std::pair<const char*, bool>, std::string> names_;
  std::set<std::string> announced_;
  sql::server_clock clock_;
};

class server_database final : public sql::database {
public:
  server_database(const url& address, const settings& from)
      : server_{check_url(address), fmt::format("'{}'", address.redacted),
                from.time("mailroom.messaging.timeout"), sql::idle_transaction_limit(from)} {}

  const std::string& name() const override { return server_.name; }
  const sql::dialect& dialect() const override { return postgres::dialect; }

  std::unique_ptr<sql::session> open(instant deadline, transports::waker wake,
                                     sql::purpose use) override {
    return std::make_unique<server_session>(server_, deadline, std::move(wake), use);
  }

  bool adopt(native_handle connection) const override {
    sql::require_user_transaction(PQtransactionStatus(connection) == PQTRANS_INTRANS);
    return false;
  }

  void run_through(native_handle connection, std::string_view sql,
                   std::span<const transports::sql_argument> arguments) const override {
    const result ended{user_statement{sql, arguments}.send(PQexecParams, connection), PQclear};
    if (PQresultStatus(ended.get()) != PGRES_COMMAND_OK)
      throw database_error{PQerrorMessage(connection)};
  }

private:
  server server_;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return sql::make_transport(std::make_unique<server_database>(address, from), from);
}

} // namespace
} // namespace mailroom::postgres

MAILROOM_BACKEND(postgres) {
  for (const auto* scheme : {"postgres", "postgresql"})
    mailroom::transports::register_scheme(scheme, mailroom::postgres::make);
}
