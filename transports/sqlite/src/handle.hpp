#pragma once

#include <mailroom/sql/database.hpp>

#include <memory>
#include <unordered_map>

struct sqlite3_stmt;

namespace mailroom::sqlite {

extern const sql::dialect dialect;

/// One SQLite connection, with its prepared statements and its errors in mailroom's terms.
class handle {
public:
  /// Waits for locks until `deadline`, which it reads anew each time.
  handle(std::string path, const instant& deadline);
  ~handle();
  handle(const handle&) = delete;
  handle& operator=(const handle&) = delete;

  void execute(sql::statement sql, std::span<const sql::value> parameters, std::size_t runs,
               const sql::row_reader& reader);
  void run(sql::statement sql, const sql::row_reader& reader = {}) { execute(sql, {}, 1, reader); }

  /// Takes the write lock, and keeps every other program from checkpointing meanwhile. Before
  /// SQLite 3.51.3, a checkpoint that overlaps a commit can lose committed pages.
  void begin_writing();
  void allow_checkpoints();
  bool in_transaction() const;
  sqlite3* get() const { return database_.get(); }

  /// Turns WAL on, if the file does not have it yet.
  void use_wal();
  /// Pages in the WAL as of this handle's last commit. Reading it resets it.
  int take_wal_pages() { return std::exchange(wal_pages_, 0); }
  /// Throws if the file has been deleted or replaced, since writes to it would then be lost.
  void require_file_in_place();
  /// With symbolic links resolved, so every process agrees on it.
  std::string real_path() const;

  [[noreturn]] void throw_locked() const;

private:
  struct closer {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepared(sql::statement sql);
  void step_all(sqlite3_stmt* statement, const sql::row_reader& reader) const;
  void check(int code) const;
  bool set_checkpoint_lock(int flags);
  bool pause_for_lock(int tries) const;

  std::string path_;
  const instant& deadline_;
  int wal_pages_ = 0;
  bool bars_checkpoints_ = false;
  std::unique_ptr<sqlite3, closer> database_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, closer>> statements_;
};

} // namespace mailroom::sqlite
