// The raw limit on SQLite: a bare loop on one connection, with a lease on each row.

#include "harness.hpp"

#include <sqlite3.h>

#include <memory>
#include <stdexcept>

namespace bench {

namespace {

constexpr std::size_t batch_size = 500;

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
  }

  void run(const char* sql) { check(sqlite3_exec(db_.get(), sql, nullptr, nullptr, nullptr)); }

  auto prepare(const char* sql) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(db_.get(), sql, -1, &prepared, nullptr));
    return std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>{prepared, sqlite3_finalize};
  }

  /// False once the statement is done, and then it can run again.
  bool next_row(sqlite3_stmt* statement) {
    if (sqlite3_step(statement) == SQLITE_ROW)
      return true;
    check(sqlite3_reset(statement));
    return false;
  }

  void expect_rows(std::size_t expected) {
    const auto count = prepare("select count(*) from messages");
    next_row(count.get());
    expect_count("rows in the store", sqlite3_column_int64(count.get(), 0), expected);
  }

private:
  void check(int code) {
    if (code != SQLITE_OK)
      throw std::runtime_error{sqlite3_errmsg(db_.get())};
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> db_{nullptr, sqlite3_close};
};

result send(const request& asked, std::size_t rows_per_commit) {
  store db{asked.url};
  const auto insert = db.prepare("insert into messages (payload) values (?)");
  auto measured = timed([&] {
    in_parts(asked.count, rows_per_commit, [&](std::size_t first, std::size_t end) {
      db.run("begin immediate");
      for (auto number = first; number < end; ++number) {
        const auto text = payload(number);
        sqlite3_bind_blob64(insert.get(), 1, text.data(), text.size(), SQLITE_STATIC);
        db.next_row(insert.get());
      }
      db.run("commit");
    });
  });
  db.expect_rows(asked.count);
  return measured;
}

result drain(const request& asked) {
  store db{asked.url};
  const auto lease =
      db.prepare("update messages set leased_until = unixepoch() + 60 where id in"
                 "  (select id from messages where leased_until <= unixepoch() order by id limit ?)"
                 "returning id, payload");
  sqlite3_bind_int(lease.get(), 1, batch_size);
  const auto remove = db.prepare("delete from messages where id = ?");
  tally seen{asked.count};
  auto measured = timed([&] {
    std::vector<sqlite3_int64> held;
    do {
      db.run("begin immediate");
      for (const auto id : held) {
        sqlite3_bind_int64(remove.get(), 1, id);
        db.next_row(remove.get());
      }
      held.clear();
      while (db.next_row(lease.get())) {
        held.push_back(sqlite3_column_int64(lease.get(), 0));
        const auto* bytes = static_cast<const char*>(sqlite3_column_blob(lease.get(), 1));
        seen.mark(number_of({bytes, payload_size}));
      }
      db.run("commit");
    } while (!held.empty());
  });
  seen.expect_all();
  db.expect_rows(0);
  return measured;
}

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const step_table steps{
      {"send-bulk", [](const request& asked) { return send(asked, bulk_size); }},
      // At best, every sender's message shares one commit.
      {"send-32", [](const request& asked) { return send(asked, 32); }},
      {"send-1", [](const request& asked) { return send(asked, 1); }},
      {"drain", drain},
  };
  return run_driver(argc, argv, steps, std::string{"SQLite "} + sqlite3_libversion());
}
