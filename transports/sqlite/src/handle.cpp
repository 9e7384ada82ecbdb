#include "handle.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <system_error>
#include <thread>

namespace mailroom::sqlite {

constinit const sql::dialect dialect{
    .serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT",
    .name = "TEXT",
    .bytes = "BLOB",
    .short_bytes = "BLOB",
    .text = "TEXT",
    .new_id = "lower(hex(randomblob(16)))",
    .now = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
    .integer = "INTEGER",
    .keyed_table = " WITHOUT ROWID",
    .only_due = " WHERE due_at > 0",
    .for_update = "", // A write transaction has the whole file to itself.
    .in_list = "= ?",
    .if_name_free = " ON CONFLICT DO NOTHING",
    .has_schema = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'mailroom_schema'",
};

namespace {

using namespace std::chrono_literals;

class current_row final : public sql::row {
public:
  explicit current_row(sqlite3_stmt* statement) : statement_{statement} {}

  std::int64_t integer(int column) const override {
    return sqlite3_column_int64(statement_, column);
  }

  std::string_view bytes(int column) const override {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
  }

private:
  sqlite3_stmt* statement_;
};

int bind(sqlite3_stmt* statement, int index, const sql::value& parameter) {
  if (const auto* number = std::get_if<std::int64_t>(&parameter))
    return sqlite3_bind_int64(statement, index, *number);
  if (const auto* text = std::get_if<std::string_view>(&parameter))
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  const auto bytes = std::get<sql::blob>(parameter).bytes;
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

std::string_view way_out(int code) {
  switch (code) {
  case SQLITE_NOTADB:
    return "point mailroom.messaging.url at another file";
  case SQLITE_CANTOPEN:
  case SQLITE_READONLY:
  case SQLITE_PERM:
    return "check that its folder exists, and that this user may write to the folder and the file";
  case SQLITE_FULL:
  case SQLITE_IOERR:
    return "check the disk, and free some space if it is full";
  case SQLITE_CORRUPT:
    return "restore it from a backup";
  default:
    return "check that nothing else has changed the tables named mailroom_*";
  }
}

} // namespace

void handle::closer::operator()(sqlite3* database) const {
  sqlite3_close_v2(database);
}

void handle::closer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

handle::handle(std::string path, const instant& deadline)
    : path_{std::move(path)}, deadline_{deadline} {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path_.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened);
  check(code);

  sqlite3_busy_handler(
      opened,
      [](void* self, int tries) {
        return static_cast<handle*>(self)->pause_for_lock(tries) ? 1 : 0;
      },
      this);
  // This hook takes the place of the automatic checkpoint.
  sqlite3_wal_hook(
      opened,
      [](void* self, sqlite3*, const char*, int pages) {
        static_cast<handle*>(self)->wal_pages_ = pages;
        return SQLITE_OK;
      },
      this);
  run("PRAGMA synchronous = FULL");
}

handle::~handle() {
  // A statement that a user's code still holds puts off the closing, and with it the rollback.
  if (in_transaction())
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  sqlite3_busy_handler(database_.get(), nullptr, nullptr);
  sqlite3_wal_hook(database_.get(), nullptr, nullptr);
  allow_checkpoints();
}

bool handle::set_checkpoint_lock(int flags) {
  constexpr int checkpoint_lock = 1; // Its place among the locks of the WAL index.
  sqlite3_file* file = nullptr;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file);
  return file->pMethods->xShmLock(file, checkpoint_lock, 1, flags | SQLITE_SHM_SHARED) == SQLITE_OK;
}

void handle::begin_writing() {
  for (int tries = 0;; ++tries) {
    run("BEGIN IMMEDIATE");
    bars_checkpoints_ = set_checkpoint_lock(SQLITE_SHM_LOCK);
    if (bars_checkpoints_)
      return;
    // A checkpoint that is under way may itself be waiting for the write lock.
    run("ROLLBACK");
    if (!pause_for_lock(tries))
      throw_locked();
  }
}

void handle::allow_checkpoints() {
  if (std::exchange(bars_checkpoints_, false))
    set_checkpoint_lock(SQLITE_SHM_UNLOCK);
}

bool handle::in_transaction() const {
  return sqlite3_get_autocommit(database_.get()) == 0;
}

/// SQLite's own handler soon sleeps 100 ms at a time, and so starves beside a busy writer.
bool handle::pause_for_lock(int tries) const {
  if (steady_now() >= deadline_)
    return false;
  std::this_thread::sleep_for(std::clamp<std::chrono::microseconds>(tries * 2us, 50us, 2ms));
  return true;
}

void handle::use_wal() {
  // Changing the mode can report a lock without asking the busy handler.
  for (int tries = 0;; ++tries) {
    try {
      std::string mode;
      run("PRAGMA journal_mode = WAL", [&](const sql::row& found) { mode = found.bytes(0); });
      if (mode != "wal")
        throw needs_repair{fmt::format(
            "'{}' cannot use SQLite's write-ahead log; keep it on a local file system", path_)};
      return;
    } catch (const needs_repair&) {
      throw;
    } catch (const unavailable&) {
      if (!pause_for_lock(tries))
        throw;
    }
  }
}

void handle::require_file_in_place() {
  int moved = 0;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved != 0)
    throw unavailable{fmt::format("'{}' was deleted or moved while it was in use", path_)};
}

std::string handle::real_path() const {
  return sqlite3_db_filename(database_.get(), "main");
}

sqlite3_stmt* handle::prepared(sql::statement sql) {
  auto& known = statements_[sql.text];
  if (!known) {
    sqlite3_stmt* made = nullptr;
    check(sqlite3_prepare_v3(database_.get(), dialect.render(sql.text).c_str(), -1,
                             SQLITE_PREPARE_PERSISTENT, &made, nullptr));
    known.reset(made);
  }
  return known.get();
}

void handle::execute(sql::statement sql, std::span<const sql::value> parameters, std::size_t runs,
                     const sql::row_reader& reader) {
  auto* statement = prepared(sql);
  for (; runs > 0; --runs, parameters = parameters.subspan(sql.arity)) {
    const sql::any_of* list = nullptr;
    int list_index = 0;
    int index = 0;
    for (const auto& parameter : parameters.first(sql.arity)) {
      ++index;
      if (std::holds_alternative<sql::any_of>(parameter)) {
        list = &std::get<sql::any_of>(parameter);
        list_index = index;
      } else {
        check(bind(statement, index, parameter));
      }
    }
    if (list == nullptr) {
      step_all(statement, reader);
      continue;
    }
    for (const auto number : list->numbers) {
      check(bind(statement, list_index, number));
      step_all(statement, reader);
    }
  }
}

void handle::step_all(sqlite3_stmt* statement, const sql::row_reader& reader) const {
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> reset{statement, sqlite3_reset};
  const current_row row{statement};
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW)
    if (reader)
      reader(row);
  check(code == SQLITE_DONE ? SQLITE_OK : code);
}

void handle::throw_locked() const {
  throw unavailable{fmt::format("'{}' stayed locked past mailroom.messaging.timeout; end the "
                                "transaction or the stopped process that holds it",
                                path_)};
}

void handle::check(int code) const {
  if (code == SQLITE_OK)
    return;
  if (code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_PROTOCOL)
    throw_locked();
  std::string cause = sqlite3_errmsg(database_.get());
  // Only a user's tables have constraints that can fail as late as the commit.
  if ((code & 0xff) == SQLITE_CONSTRAINT)
    throw database_error{cause};
  if (const int system = sqlite3_system_errno(database_.get());
      system != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
    cause += fmt::format(" ({})", std::generic_category().message(system));
  throw needs_repair{fmt::format("cannot use '{}': {}; {}", path_, cause, way_out(code))};
}

} // namespace mailroom::sqlite
