#include "wire.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>
#include <mailroom/sql/server_clock.hpp>

#include <fmt/format.h>

#include <atomic>
#include <unordered_map>

namespace mailroom::mysql {
namespace {

constexpr sql::dialect dialect{
    .serial_key = "BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY",
    .name = "VARBINARY(255)",
    .bytes = "LONGBLOB",
    .short_bytes = "VARBINARY(255)",
    .text = "MEDIUMBLOB",
    .new_id = "UUID()",
    .now = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000",
    .integer = "SIGNED",
    .table = " ENGINE = InnoDB",
    .keyed_table = " ENGINE = InnoDB",
    .or_lock_id = " ON DUPLICATE KEY UPDATE id = id",
    .for_update = " FOR UPDATE",
    .in_list = "IN (?)",
    .if_name_free = " ON DUPLICATE KEY UPDATE name = name",
    .has_schema = "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() "
                  "AND table_name = 'mailroom_schema'",
};

// Statements go out together up to this size, well within any server's packet.
constexpr std::size_t bytes_a_trip = 256 * 1024;
// Beyond this a value is cheaper to send unescaped, though that takes a round trip of its own.
constexpr std::size_t largest_literal = 16 * 1024;

struct server {
  transports::server_access access;
  std::string name;
  std::chrono::seconds timeout;
  std::chrono::seconds idle_limit;
  mutable std::atomic_flag has_warned{};
};

class server_session final : public sql::session {
public:
  server_session(const server& to, instant deadline, sql::purpose use)
      : server_{to}, wire_{to.access, deadline} {
    // READ COMMITTED takes no gap locks. Strict mode refuses what would otherwise be cut short.
    defer("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
    defer("SET SESSION autocommit = 1");
    if (use == sql::purpose::ours)
      defer(fmt::format("SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', "
                        "innodb_lock_wait_timeout = {}",
                        to.timeout.count()));
    run("SELECT @@max_allowed_packet, VERSION() LIKE '%MariaDB%', @@innodb_flush_log_at_trx_commit",
        {}, [&](const sql::row& found) {
          packet_size_ = found.integer(0);
          if ((found.integer(2) == 0 || found.integer(2) == 2) && !to.has_warned.test_and_set())
            log::warn(fmt::format("{} can lose confirmed sends in a crash; set its "
                                  "innodb_flush_log_at_trx_commit to 1",
                                  to.name));
          has_idle_limit_ = found.integer(1) != 0 && use == sql::purpose::ours;
        });
    if (has_idle_limit_)
      defer(fmt::format("SET SESSION idle_transaction_timeout = {}", to.idle_limit.count()));
  }

  void set_deadline(instant deadline) override { wire_.set_deadline(deadline); }

  void begin(sql::access kind) override {
    kind_ = kind;
    if (kind == sql::access::read) {
      defer("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
      return defer("START TRANSACTION READ ONLY");
    }
    if (kind == sql::access::user) {
      // DDL commits by itself. With autocommit off, what follows it is still a transaction.
      defer("SET SESSION autocommit = 0");
      defer("START TRANSACTION");
      defer("SAVEPOINT mailroom_begun");
      lent_ = false;
      // At once, so that a connection which died in the pool is found out before any work is done.
      send();
      return wire_.serve_user();
    }
    limit_idling();
    if (kind == sql::access::write)
      return defer("START TRANSACTION");

    // Each CREATE commits by itself, so a named lock keeps migrations apart.
    run("SELECT GET_LOCK(LEFT(CONCAT('mailroom:', DATABASE()), 64), ?)", {server_.timeout.count()},
        [this](const sql::row& found) {
          if (found.integer(0) != 1)
            throw unavailable{fmt::format("another process is still migrating {}", server_.name)};
        });
  }

  void commit() override {
    if (kind_ == sql::access::user && lent_)
      require_unbroken();
    end(kind_ == sql::access::migrate ? "DO RELEASE_LOCK(LEFT(CONCAT('mailroom:', DATABASE()), 64))"
                                      : "COMMIT");
  }

  void rollback() override { end("ROLLBACK"); }

  // Only MariaDB has a limit for idle transactions alone.
  void limit_idling() override {
    if (!has_idle_limit_)
      defer(fmt::format("SET SESSION wait_timeout = {}", server_.idle_limit.count()));
  }

  transports::sql_result
  run_for_user(std::string_view sql, std::span<const transports::sql_argument> arguments) override {
    send();
    return wire_.prepare(sql).run(arguments);
  }

  native_handle native() override {
    send();
    lent_ = true;
    return wire_.lend();
  }

  // The engine does not tell a transaction that was ended from the next, so the commit checks.
  bool in_transaction() const override { return true; }

  std::int64_t now() override {
    return clock_.now(*this, "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))");
  }

  std::optional<std::string> refuses_size(std::size_t bytes) const override {
    constexpr std::size_t for_other_columns = 256;
    if (bytes + for_other_columns <= packet_size_)
      return std::nullopt;
    return fmt::format(
        "a message of {} bytes does not fit the max_allowed_packet of {} ({}); raise "
        "that on the server",
        bytes, server_.name, packet_size_);
  }

  void announce(const std::string&) override {}
  bool watch(const std::string&) override { return false; }

private:
  void execute(sql::statement sql, std::span<const sql::value> parameters, std::size_t runs,
               const sql::row_reader& reader) override {
    auto [known, is_new] = rendered_.try_emplace(sql.text);
    if (is_new)
      known->second = dialect.render(sql.text);
    const std::string_view text = known->second;
    const auto insert_head = sql.insert_head();

    auto first_read = deferred_count_;
    bool can_add_row = false;
    for (; runs > 0; --runs, parameters = parameters.subspan(sql.arity)) {
      const auto values = parameters.first(sql.arity);
      const bool large = std::ranges::any_of(values, [](const sql::value& next) {
        const auto* blob = std::get_if<sql::blob>(&next);
        return blob != nullptr && blob->bytes.size() > largest_literal;
      });
      if (large || deferred_.size() > bytes_a_trip) {
        send(std::exchange(first_read, 0), reader);
        can_add_row = false;
      }
      if (large) {
        prepared(text).run(sql::as_arguments(values));
      } else if (std::exchange(can_add_row, insert_head.has_value())) {
        // Another row goes in before whatever follows the last.
        deferred_.resize(deferred_.size() - (text.size() - text.find(')', *insert_head) - 1));
        deferred_ += ',';
        append(text.substr(text.find('(', *insert_head)), values);
      } else {
        defer({});
        append(text, values);
      }
    }
    if (kind_ == sql::access::migrate && !reader)
      send_unless_done_before();
    else if (reader)
      send(first_read, reader);
  }

  prepared_statement& prepared(std::string_view text) {
    wire_.lend();
    const auto known = prepared_.find(text.data());
    return known != prepared_.end()
               ? known->second
               : prepared_.emplace(text.data(), wire_.prepare(text)).first->second;
  }

  /// A commit, a rollback or a deadlock in other code takes the savepoint with it.
  void require_unbroken() {
    send();
    try {
      defer("RELEASE SAVEPOINT mailroom_begun");
      send();
    } catch (const database_error&) {
      throw database_error{"the transaction was ended through the native handle, or by DDL; leave "
                           "the commit to mailroom, and throw to roll back"};
    }
  }

  void end(std::string_view how) {
    defer(how);
    if (std::exchange(kind_, sql::access::read) != sql::access::read && !has_idle_limit_)
      defer("SET SESSION wait_timeout = DEFAULT, autocommit = 1");
    send();
  }

  void defer(std::string_view statement) {
    if (deferred_count_++ > 0)
      deferred_ += ';';
    deferred_ += statement;
  }

  void append(std::string_view text, std::span<const sql::value> values) {
    for (const auto& next : values) {
      const auto mark = text.find('?');
      deferred_ += text.substr(0, mark);
      wire_.append_literal(deferred_, next);
      text.remove_prefix(mark + 1);
    }
    deferred_ += text;
  }

  void send(std::size_t first_read = 0, const sql::row_reader& reader = {}) {
    if (std::exchange(deferred_count_, 0) > 0)
      wire_.run(deferred_, first_read, reader);
    deferred_.clear();
  }

  /// A migration that was cut short has left some of its tables.
  void send_unless_done_before() {
    try {
      send();
    } catch (const needs_repair&) {
      if (!wire_.found_existing())
        throw;
      deferred_.clear();
    }
  }

  const server& server_;
  // Before the wire, so that they are freed after it has closed, with no word to the server.
  std::unordered_map<const char*, prepared_statement> prepared_;
  wire wire_;
  sql::access kind_ = sql::access::read;
  bool lent_ = false;
  std::string deferred_;
  std::size_t deferred_count_ = 0;
  std::unordered_map<const char*, std::string> rendered_;
  std::size_t packet_size_ = 0;
  bool has_idle_limit_ = false;
  sql::server_clock clock_;
};

class server_database final : public sql::database {
public:
  server_database(const url& address, const settings& from)
      : server_{check_url(address), fmt::format("'{}'", address.redacted),
                std::chrono::ceil<std::chrono::seconds>(std::min<duration>(
                    from.time("mailroom.messaging.timeout"), std::chrono::hours{1})),
                std::chrono::floor<std::chrono::seconds>(sql::idle_transaction_limit(from))} {}

  const std::string& name() const override { return server_.name; }
  const sql::dialect& dialect() const override { return mysql::dialect; }

  std::unique_ptr<sql::session> open(instant deadline, transports::waker,
                                     sql::purpose use) override {
    return std::make_unique<server_session>(server_, deadline, use);
  }

  bool adopt(native_handle connection) const override {
    sql::require_user_transaction(in_transaction(connection));
    return false;
  }

  void run_through(native_handle connection, std::string_view sql,
                   std::span<const transports::sql_argument> arguments) const override {
    prepared_statement{
        connection, sql,
        [](unsigned, std::string_view cause) { throw database_error{std::string{cause}}; }}
        .run(arguments);
  }

private:
  server server_;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return sql::make_transport(std::make_unique<server_database>(address, from), from);
}

} // namespace
} // namespace mailroom::mysql

MAILROOM_BACKEND(mysql) {
  for (const auto* scheme : {"mysql", "mariadb"})
    mailroom::transports::register_scheme(scheme, mailroom::mysql::make);
}
