#include "doorbell.hpp"
#include "handle.hpp"
#include "user_sql.hpp"
#include "write_turns.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <filesystem>

namespace mailroom::sqlite {
namespace {

constexpr int checkpoint_pages = 1000;

class file_session final : public sql::session {
public:
  file_session(const std::string& path, write_turns& turns, instant deadline,
               transports::waker wake, sql::purpose use)
      : path_{path}, deadline_{deadline}, turn_{turns, std::defer_lock}, main_{path, deadline_},
        wake_{std::move(wake)} {
    // Debian builds SQLite to write zeroes over every page that it frees.
    if (use == sql::purpose::ours)
      main_.run("PRAGMA secure_delete = OFF");
    else
      main_.run("PRAGMA foreign_keys = ON"); // As on every other engine.
    main_.run("PRAGMA journal_size_limit = 67108864");
  }

  void set_deadline(instant deadline) override { deadline_ = deadline; }

  void begin(sql::access kind) override {
    main_.require_file_in_place();
    if (kind == sql::access::read) {
      main_.run("BEGIN");
    } else {
      if (!turn_.try_lock_until(deadline_))
        main_.throw_locked();
      // Not before the first write, so that a file which is refused stays untouched.
      if (!bell_) {
        main_.use_wal();
        bell_.emplace(main_.real_path(), wake_);
      }
      main_.begin_writing();
    }
  }

  void rollback() override {
    if (main_.in_transaction())
      main_.run("ROLLBACK");
    main_.allow_checkpoints();
    announced_.clear();
    if (turn_)
      turn_.unlock();
  }

  transports::sql_result
  run_for_user(std::string_view sql, std::span<const transports::sql_argument> arguments) override {
    return sqlite::run_for_user(main_.get(), sql, arguments);
  }

  native_handle native() override { return main_.get(); }
  bool in_transaction() const override { return main_.in_transaction(); }

  void commit() override {
    main_.run("COMMIT");
    if (!turn_)
      return;
    main_.allow_checkpoints();
    bell_->ring(announced_);
    announced_.clear();
    if (main_.take_wal_pages() >= checkpoint_pages)
      checkpoint();
    turn_.unlock();
  }

  std::int64_t now() override { return wall_now().time_since_epoch().count(); }
  void announce(const std::string& destination) override { announced_.push_back(destination); }
  // Only write transactions watch, and nobody can commit during one.
  bool watch(const std::string& destination) override {
    bell_->watch(destination);
    return true;
  }

private:
  void execute(sql::statement sql, std::span<const sql::value> parameters, std::size_t runs,
               const sql::row_reader& reader) override {
    main_.execute(sql, parameters, runs, reader);
  }

  /// On a second handle while the first holds the write lock, so that it overlaps nobody's commit.
  void checkpoint() {
    const auto deadline = std::exchange(deadline_, steady_now() + std::chrono::milliseconds{20});
    try {
      // Not kept, or in time every session would hold a second connection.
      handle checkpointer{path_, deadline_};
      main_.run("BEGIN IMMEDIATE");
      try {
        checkpointer.run("PRAGMA wal_checkpoint(PASSIVE)");
      } catch (const unavailable& failure) {
        log::debug(failure.what());
      }
      main_.run("ROLLBACK");
    } catch (const unavailable& failure) {
      // The commit stands, and the next one tries again.
      log::debug(failure.what());
    }
    deadline_ = deadline;
  }

  const std::string& path_;
  instant deadline_;
  std::unique_lock<write_turns> turn_; // Given up after closing `main_` has rolled back.
  handle main_;
  transports::waker wake_;
  std::optional<doorbell> bell_;
  std::vector<std::string> announced_;
};

class file_database final : public sql::database {
public:
  // Absolute, so that neither a change of folder nor a name such as `file:x` changes its meaning.
  explicit file_database(const std::string& path)
      : path_{std::filesystem::absolute(path)}, name_{fmt::format("'{}'", path_)} {}

  const std::string& name() const override { return name_; }
  const sql::dialect& dialect() const override { return sqlite::dialect; }

  std::unique_ptr<sql::session> open(instant deadline, transports::waker wake,
                                     sql::purpose use) override {
    // SQLite takes a file of one byte for an empty one, and would overwrite it.
    if (std::error_code missing; std::filesystem::file_size(path_, missing) == 1)
      throw needs_repair{fmt::format("cannot use {}: file is not a database; point "
                                     "mailroom.messaging.url at another file",
                                     name_)};
    return std::make_unique<file_session>(path_, turns_, deadline, std::move(wake), use);
  }

  bool adopt(native_handle connection) const override {
    sqlite::adopt(connection, path_);
    return true;
  }

  void run_through(native_handle connection, std::string_view sql,
                   std::span<const transports::sql_argument> arguments) const override {
    run_for_user(connection, sql, arguments);
  }

private:
  std::string path_;
  std::string name_;
  write_turns turns_;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  if (address.path == ":memory:")
    throw usage_error{"'sqlite::memory:' would give each connection a database of its own; write "
                      "memory: for messages that live only in this process"};
  if (address.path.empty() || !address.hosts.empty() || !address.query.empty())
    throw usage_error{fmt::format("'{}' must name a file and nothing else, as in "
                                  "sqlite:mailroom.db or sqlite:/var/lib/shop/mailroom.db",
                                  address.redacted)};
  return sql::make_transport(std::make_unique<file_database>(address.path), from);
}

} // namespace
} // namespace mailroom::sqlite

MAILROOM_BACKEND(sqlite) {
  mailroom::transports::register_scheme("sqlite", mailroom::sqlite::make);
}
