// A program that has its own database code, here SQLiteCpp, and sends in its own transactions:
//
//   signup ada bob
//   mailroom listen members.joined --url sqlite:members.db
//
// A member is announced if, and only if, the transaction that saved the member commits.

#include <mailroom/mailroom.hpp>

#include <SQLiteCpp/SQLiteCpp.h>

#include <iostream>
#include <span>
#include <string>

int main(int argc, char** argv) try {
  constexpr auto file = "members.db";
  constexpr int busy_timeout_ms = 5000; // mailroom writes to the file too.
  mailroom::app app{mailroom::settings{{"mailroom.db.url", std::string{"sqlite:"} + file}}};
  app.migrate(); // Now, since making its tables would have to wait for the transaction below.

  SQLite::Database database{file, SQLite::OPEN_READWRITE, busy_timeout_ms};
  database.exec("CREATE TABLE IF NOT EXISTS members (name TEXT PRIMARY KEY)");

  SQLite::Transaction transaction{database, SQLite::TransactionBehavior::IMMEDIATE};
  auto outbox = app.adopt(database.getHandle());
  for (const char* name : std::span{argv + 1, argv + argc}) {
    SQLite::Statement insert{database, "INSERT INTO members (name) VALUES (?)"};
    insert.bind(1, name);
    insert.exec(); // A name that is taken throws, which rolls back the earlier sends too.
    outbox.send("members.joined", name);
  }
  transaction.commit();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "signup: " << error.what() << '\n';
  return 1;
}
