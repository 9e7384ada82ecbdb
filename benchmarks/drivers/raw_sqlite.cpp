// The raw limit on SQLite: a bare loop on one connection, with a lease on each row.

#include "raw.hpp"

#include <sqlite3.h>

#include <stdexcept>

namespace bench {

namespace {

class store {
public:
  explicit store(const std::string& url) {
    sqlite3* opened = nullptr;
    const int code =
        sqlite3_open_v2(url.substr(url.find(':') + 1).c_str(), &opened,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    db_.reset(opened);
    check(code);
    run("pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = off;"
        "create table if not exists messages"
        "  (id integer primary key, leased_until integer not null default 0, payload blob)");
    insert_ = prepare("insert into messages (payload) values (?)");
    remove_ = prepare("delete from messages where id = ?");
    lease_ =
        prepare("update messages set leased_until = unixepoch() + 60 where id in"
                "  (select id from messages where leased_until <= unixepoch() order by id limit ?)"
                "returning id, payload");
    sqlite3_bind_int(lease_.get(), 1, raw_batch_size);
  }

  void insert(std::size_t first, std::size_t end) {
    run("begin immediate");
    for (auto number = first; number < end; ++number) {
      const auto text = payload(number);
      sqlite3_bind_blob64(insert_.get(), 1, text.data(), text.size(), SQLITE_STATIC);
      next_row(insert_);
    }
    run("commit");
  }

  bool exchange(tally& seen) {
    run("begin immediate");
    for (const auto id : held_) {
      sqlite3_bind_int64(remove_.get(), 1, id);
      next_row(remove_);
    }
    held_.clear();
    while (next_row(lease_)) {
      held_.push_back(sqlite3_column_int64(lease_.get(), 0));
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(lease_.get(), 1));
      seen.mark(number_of({bytes, payload_size}));
    }
    run("commit");
    return !held_.empty();
  }

  std::size_t unfinished() {
    const auto count = prepare("select count(*) from messages");
    next_row(count);
    return sqlite3_column_int64(count.get(), 0);
  }

private:
  using statement = owner<sqlite3_stmt, sqlite3_finalize>;

  void run(const char* sql) { check(sqlite3_exec(db_.get(), sql, nullptr, nullptr, nullptr)); }

  statement prepare(const char* sql) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(db_.get(), sql, -1, &prepared, nullptr));
    return statement{prepared};
  }

  /// False once the statement is done, and then it can run again.
  bool next_row(const statement& running) {
    if (sqlite3_step(running.get()) == SQLITE_ROW)
      return true;
    check(sqlite3_reset(running.get()));
    return false;
  }

  void check(int code) {
    if (code != SQLITE_OK)
      throw std::runtime_error{sqlite3_errmsg(db_.get())};
  }

  owner<sqlite3, sqlite3_close> db_;
  statement insert_;
  statement remove_;
  statement lease_;
  std::vector<sqlite3_int64> held_;
};

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, raw_steps<store>(), std::string{"SQLite "} + sqlite3_libversion());
}
