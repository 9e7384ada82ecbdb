#include "transactions/shop.hpp"

#include <mailroom/caf.hpp>

#include <libpq-fe.h>
#include <mysql.h>
#include <sqlite3.h>

namespace mailroom::test {
namespace {

std::string broker_url(broker kind) {
  return kind == broker::apart ? "sqlite:broker.db" : "sqlite:later/broker.db";
}

std::string database_for(bool untouched) {
  if (engine_under_test() == engine::sqlite)
    return "shop.db";
  static const auto shared = server::new_database();
  return untouched ? server::new_database() : shared;
}

std::string url_of(const std::string& database) {
  return engine_under_test() == engine::sqlite ? "sqlite:" + database
                                               : server::address{.database = database}.url();
}

texts run_on(sqlite3* connection, const std::string& sql) {
  texts column;
  const auto collect = [](void* into, int, char** values, char**) {
    static_cast<texts*>(into)->emplace_back(values[0]);
    return 0;
  };
  if (sqlite3_exec(connection, sql.c_str(), collect, &column, nullptr) != SQLITE_OK)
    throw std::runtime_error{sqlite3_errmsg(connection)};
  return column;
}

texts run_on(PGconn* connection, const std::string& sql) {
  const std::shared_ptr<PGresult> rows{PQexec(connection, sql.c_str()), PQclear};
  if (PQresultStatus(rows.get()) == PGRES_FATAL_ERROR)
    throw std::runtime_error{PQerrorMessage(connection)};
  texts column;
  for (int row = 0; row < PQntuples(rows.get()); ++row)
    column.emplace_back(PQgetvalue(rows.get(), row, 0));
  return column;
}

texts run_on(MYSQL* connection, const std::string& sql) {
  if (mysql_query(connection, sql.c_str()) != 0)
    throw std::runtime_error{mysql_error(connection)};
  texts column;
  if (const std::shared_ptr<MYSQL_RES> rows{mysql_store_result(connection), mysql_free_result})
    while (auto* row = mysql_fetch_row(rows.get()))
      column.emplace_back(row[0]);
  return column;
}

} // namespace

engine engine_under_test() {
  if (std::getenv("SERVER_NAME") == nullptr)
    return engine::sqlite;
  return server::is(server::kind::postgres) ? engine::postgres : engine::mysql;
}

std::string by_engine(std::string sqlite, std::string postgres, std::string mysql) {
  const std::array all{std::move(sqlite), std::move(postgres), std::move(mysql)};
  return all.at(static_cast<std::size_t>(engine_under_test()));
}

texts run_natively(native_handle connection, const std::string& sql, engine kind) {
  if (kind == engine::sqlite)
    return run_on(connection.as<sqlite3>(), sql);
  return kind == engine::postgres ? run_on(connection.as<PGconn>(), sql)
                                  : run_on(connection.as<MYSQL>(), sql);
}

own_connection::own_connection(const std::string& name, engine kind) : kind_{kind} {
  const auto keep = [this](auto* connection, auto close) {
    owner_.reset(connection, close);
    handle_.emplace(connection);
  };
  if (kind == engine::sqlite) {
    sqlite3* opened = nullptr;
    sqlite3_open(name.c_str(), &opened);
    sqlite3_busy_timeout(opened, static_cast<int>(deadline.count()));
    keep(opened, sqlite3_close);
  } else if (kind == engine::postgres) {
    keep(PQconnectdb(url_of(name).c_str()), PQfinish);
    run("SET client_min_messages = error");
  } else {
    keep(mysql_init(nullptr), mysql_close);
    const server::address to;
    mysql_real_connect(*handle_, to.host.c_str(), to.user.c_str(), to.password.c_str(),
                       name.c_str(), to.port, nullptr, 0);
  }
}

texts own_connection::run(const std::string& sql) const {
  return run_natively(*handle_, sql, kind_);
}

std::int64_t own_connection::count(const std::string& rows) const {
  return std::stoll(run("SELECT COUNT(*) FROM " + rows).at(0));
}

shop::shop(broker kind, bool untouched) : shop{kind, database_for(untouched)} {
  own.run("CREATE TABLE IF NOT EXISTS notes (note VARCHAR(100) NOT NULL PRIMARY KEY)");
  if (untouched)
    return;
  app{with({{"messaging.url", "db:"}})}.migrate();
  for (const std::string table :
       {"notes", "mailroom_outbox", "mailroom_outbox_leases", "mailroom_inbox", "mailroom_steps"})
    own.run("DELETE FROM " + table);
}

shop::shop(broker kind, const std::string& name)
    : sandbox{kind == broker::database ? url_of(name) : broker_url(kind)}, database{name},
      database_url{url_of(name)}, kind_{kind} {}

overrides shop::with_database(overrides changes) const {
  changes.emplace("db.url", database_url);
  if (kind_ == broker::database)
    changes.emplace("messaging.url", "db:");
  return changes;
}

settings shop::with(const overrides& changes) const {
  return sandbox::with(with_database(changes));
}

command shop::peer(const std::string& role, const overrides& changes) const {
  auto result = sandbox::peer({role}, with_database(changes));
  result.args.front() = MAILROOM_TRANSACTIONS_PEER;
  return result;
}

void shop::repair_broker() const {
  std::filesystem::create_directory(folder / "later");
}

texts shop::notes() const {
  return sorted(own.run("SELECT note FROM notes"));
}

void shop::wait_until_outbox_is_empty() const {
  eventually("the outbox to empty", [this] { return own.count("mailroom_outbox") == 0; });
}

std::string insert(const std::string& destination, const std::string& payload) {
  return "INSERT INTO mailroom_outbox (destination, payload) VALUES ('" + destination + "', '" +
         payload + "')";
}

void note(transaction& tx, const std::string& text) {
  tx.execute("INSERT INTO notes (note) VALUES (?)", text);
}

void kill_actor(app& running, const std::string& path) {
  const auto place = tree_of(running).find(path);
  caf::actor victim;
  eventually(path + " to run", [&] { return static_cast<bool>(victim = place.current()); });
  detail::request_stop(victim, caf::exit_reason::kill);
  eventually(path + " to restart", [&] {
    const auto now = place.current();
    return now && now != victim;
  });
}

} // namespace mailroom::test
