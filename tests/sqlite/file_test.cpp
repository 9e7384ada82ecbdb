// What only a shared file can do to mailroom: locks, other owners, a full disk, deletion.

#include <ctime>
#include <list>
#include <thread>

#include <sqlite3.h>
#include <sys/resource.h>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

struct database_file : sandbox {
  database_file() : sandbox{"sqlite:shop.db"} {}

  command open_sender(const overrides& changes = {}) const {
    auto sender = peer({"send"}, changes);
    sender.open_input = true;
    return sender;
  }
};

std::string answer_to(process& sender, const std::string& payload) {
  const auto answers = lines_of(sender.out()).size();
  sender.write(payload + "\n");
  return sender.wait_for_lines(answers + 1).back();
}

void send_until_confirmed(process& sender, const std::string& payload) {
  eventually("a send to work", [&] { return answer_to(sender, payload) == "sent " + payload; });
}

/// The user's own connection to the file.
class foreign_connection {
public:
  foreign_connection() {
    sqlite3_open("shop.db", &handle_);
    sqlite3_busy_timeout(handle_, static_cast<int>(deadline.count()));
  }
  foreign_connection(const foreign_connection&) = delete;
  foreign_connection& operator=(const foreign_connection&) = delete;
  ~foreign_connection() { sqlite3_close(handle_); }

  /// Returns the first column of each row.
  texts run(const std::string& sql) {
    texts column;
    auto collect = [](void* into, int, char** values, char**) {
      static_cast<texts*>(into)->emplace_back(values[0]);
      return 0;
    };
    if (sqlite3_exec(handle_, sql.c_str(), collect, &column, nullptr) != SQLITE_OK)
      throw std::runtime_error{sqlite3_errmsg(handle_)};
    return column;
  }

private:
  sqlite3* handle_ = nullptr;
};

TEST_CASE_METHOD(database_file, "processes that start together create the schema once") {
  GENERATE(range(0, 3));
  std::list<process> senders;
  const auto payloads = numbered("m", 8);
  while (senders.size() < payloads.size())
    senders.emplace_back(open_sender());
  auto sender = senders.begin();
  for (const auto& payload : payloads)
    sender++->write(payload + "\n");
  for (auto& each : senders)
    CHECK_THAT(each.wait_for_lines(1).at(0), Catch::StartsWith("sent"));
  CHECK(sorted(kept()) == payloads);
  CHECK(foreign_connection{}.run("SELECT COUNT(*) - MAX(version) FROM mailroom_schema") ==
        texts{"0"});
}

TEST_CASE_METHOD(database_file, "a file that is not ours to use is refused, and left untouched") {
  std::string cause = "not a database";
  SECTION("a newer schema") {
    app{with()}.send(orders, "x");
    foreign_connection{}.run("UPDATE mailroom_schema SET version = 999");
    cause = "version 999";
  }
  SECTION("text") {
    folder.write("shop.db", "Dear diary,\n" + std::string(5000, '.'));
  }
  SECTION("one byte") {
    folder.write("shop.db", "\n");
  }
  const auto before = folder.read("shop.db");
  {
    app app{with()};
    const auto naming_the_cause = Catch::Matches(".*shop.db.*" + cause + ".*");
    CHECK_THROWS_AS(app.send(orders, "x"), needs_repair);
    CHECK_THROWS_WITH(app.send(orders, "x"), naming_the_cause);
    CHECK_THROWS_WITH(app.status(), naming_the_cause);
    app.listen(orders, [](std::string_view) {});
    CHECK_THROWS_WITH(app.start(), naming_the_cause);
  }
  CHECK((folder.read("shop.db") == before));
}

TEST_CASE_METHOD(database_file, "a URL that names no usable file is refused") {
  CHECK_THROWS_AS(app{with({{"messaging.url", "sqlite::memory:"}})}, usage_error);
  CHECK_THROWS_WITH(app{with({{"messaging.url", "sqlite::memory:"}})}, Contains("write memory:"));
  CHECK_THROWS_AS(app{with({{"messaging.url", "sqlite:"}})}, usage_error);
  CHECK_THROWS_WITH(app{with({{"messaging.url", "sqlite:missing/shop.db"}})}.send(orders, "x"),
                    Contains("missing/shop.db") && Contains("folder"));
}

TEST_CASE_METHOD(database_file, "the user's own tables are left alone") {
  foreign_connection user;
  user.run("CREATE TABLE groups (name TEXT); INSERT INTO groups VALUES ('mine');"
           "PRAGMA user_version = 7");
  app app{with()};
  app.listen(orders, [](std::string_view) {});
  app.start();
  user.run("BEGIN; SELECT * FROM groups");
  app.send(orders, "a reader holds up no send");
  wait_until_drained(app);
  user.run("COMMIT");
  CHECK(user.run("SELECT name FROM groups") == texts{"mine"});
  CHECK(user.run("PRAGMA user_version") == texts{"7"});
  CHECK(user.run("PRAGMA journal_mode") == texts{"wal"});
  CHECK(user.run("SELECT name FROM sqlite_master WHERE name NOT GLOB 'mailroom_*' "
                 "AND name NOT GLOB 'sqlite_*'") == texts{"groups"});
}

TEST_CASE_METHOD(database_file, "a copy of the database goes on where the original was") {
  recorder seen;
  {
    app original{with()};
    original.listen(orders, into(seen));
    original.start();
    original.send(orders, "handled");
    wait_until_drained(original);
    original.stop();
    original.send(orders, "left");
  }
  foreign_connection{}.run("VACUUM INTO 'restored.db'");
  app restored{with({{"messaging.url", "sqlite:restored.db"}})};
  restored.listen(orders, into(seen));
  restored.start();
  restored.send(orders, "new");
  CHECK(seen.wait_for("new") == texts{"handled", "left", "new"});
}

TEST_CASE_METHOD(database_file, "a send times out under a held lock, and works afterwards") {
  process sender{open_sender({{"messaging.timeout", "300ms"}})};
  const bool is_connected = GENERATE(false, true);
  if (is_connected)
    send_until_confirmed(sender, "x");
  foreign_connection user;
  user.run("BEGIN EXCLUSIVE");
  CHECK_THAT(answer_to(sender, "x"),
             Catch::StartsWith("failed") && Contains("mailroom.messaging.timeout"));
  user.run("ROLLBACK");
  send_until_confirmed(sender, "x");
}

TEST_CASE_METHOD(database_file, "a transaction longer than the lease hands no work to a peer") {
  recorder seen;
  gate finish;
  const overrides lease{{"messaging.lease", "800ms"}, {"messaging.db.poll", "20ms"}};
  app holder{with(lease)};
  app rival{with(lease)};
  holder.listen(orders, [&](const std::string& payload) {
    seen.add(payload);
    finish.wait();
  });
  holder.start();
  holder.send(orders, "running");
  seen.wait_for("running");
  auto idle_rival = rival.listen(orders, into(seen));
  rival.start();

  foreign_connection user;
  user.run("BEGIN IMMEDIATE");
  CHECK_THROWS_AS(app{with({{"messaging.timeout", "2s"}})}.send(orders, "x"), unavailable);
  user.run("COMMIT");
  rival.send(orders, "marker");
  seen.wait_for("marker");
  wait_until_idle(idle_rival, 1s);
  finish.open();
  wait_until_drained(rival);
  CHECK(std::ranges::count(seen.items(), "running") == 1);
}

TEST_CASE_METHOD(database_file, "the stop token fires while a lease cannot be confirmed") {
  recorder events;
  app app{with(short_lease)};
  app.listen(orders, [&](std::string_view, delivery& current) {
    auto token = current.stop_token();
    if (events.add("attempt " + std::to_string(current.attempt())) == 1 && wait_for_stop(token))
      events.add("stopped");
  });
  app.start();
  app.send(orders, "x");
  events.wait_for_count(1);
  foreign_connection user;
  user.run("BEGIN IMMEDIATE");
  events.wait_for("stopped");
  user.run("COMMIT");
  CHECK(events.wait_for_count(3) == texts{"attempt 1", "stopped", "attempt 1"});
}

TEST_CASE_METHOD(database_file, "a dead letter that cannot be written is neither lost nor spun") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, [&](const std::string& payload) {
    seen.add(payload);
    if (payload == "bad")
      throw reject{"no"};
  });
  app.start();
  foreign_connection user;
  user.run("CREATE TRIGGER no_room BEFORE INSERT ON mailroom_destinations "
           "WHEN NEW.name LIKE '%.dlq' BEGIN SELECT RAISE(ABORT, 'no room'); END");
  app.send_batch(orders, {"bad", "good"});
  wait_until_handled(listener, 1);

  const auto processor_time = std::clock();
  std::this_thread::sleep_for(500ms);
  CHECK(std::clock() - processor_time < CLOCKS_PER_SEC / 4);
  CHECK(seen.items().size() < 10);
  const auto group = group_of(app);
  CHECK(*group.ready + *group.in_flight + *group.waiting == 1);

  user.run("DROP TRIGGER no_room");
  wait_until_drained(app);
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"bad"});
}

TEST_CASE_METHOD(database_file, "a full disk fails sends with its cause, until there is room") {
  process sender{open_sender()};
  auto limit_files_to = [&](rlim_t size) {
    rlimit limit{};
    ::prlimit(sender.pid(), RLIMIT_FSIZE, nullptr, &limit);
    limit.rlim_cur = std::min(size, limit.rlim_max);
    REQUIRE(::prlimit(sender.pid(), RLIMIT_FSIZE, &limit, nullptr) == 0);
  };
  texts confirmed;
  std::size_t sends = 0;
  auto send = [&] {
    const auto payload = std::to_string(sends++) + std::string(20'000, 'x');
    auto answer = answer_to(sender, payload);
    if (answer.starts_with("sent"))
      confirmed.push_back(payload);
    return answer;
  };
  limit_files_to(GENERATE(0, 400'000));
  std::string answer;
  while (sends < 100 && !answer.starts_with("failed"))
    answer = send();
  CHECK_THAT(answer.substr(0, 500), Contains("shop.db") && Contains("space"));

  limit_files_to(RLIM_INFINITY);
  eventually("a send to work", [&] { return send().starts_with("sent"); });
  CHECK(std::ranges::includes(sorted(kept()), sorted(confirmed)));
  CHECK(foreign_connection{}.run("PRAGMA integrity_check") == texts{"ok"});
}

TEST_CASE_METHOD(database_file, "after the file is deleted, nothing is confirmed into the void") {
  process worker{peer({"listen"}, {{"messaging.db.poll", "20ms"}})};
  process sender{open_sender()};
  send_until_confirmed(sender, "before");
  worker.wait_for_line("done before");
  for (const char* suffix : GENERATE(std::vector{""}, std::vector{"-wal", "-shm", "-wake", ""}))
    std::filesystem::remove(std::string{"shop.db"} + suffix);
  // SQLite may fail a send on the files that were left beside it.
  send_until_confirmed(sender, "after");
  worker.wait_for_line("done after");
  CHECK(distinct(kept()) == texts{"after"});
}

} // namespace
} // namespace mailroom::test
