#pragma once

#include "servers/server.hpp"

namespace mailroom::test {

enum class engine { sqlite, postgres, mysql };

/// The server of scripts/with-server, or else SQLite.
engine engine_under_test();
std::string by_engine(std::string sqlite, std::string postgres, std::string mysql);

/// A connection that mailroom knows nothing of.
class own_connection {
public:
  /// `name` is a file for SQLite.
  explicit own_connection(const std::string& name, engine kind = engine_under_test());

  native_handle handle() const { return *handle_; }
  texts run(const std::string& sql) const;
  std::int64_t count(const std::string& rows) const;

private:
  engine kind_;
  std::optional<native_handle> handle_;
  std::shared_ptr<void> owner_;
};

/// Returns the first column of each row, or throws.
texts run_natively(native_handle connection, const std::string& sql,
                   engine kind = engine_under_test());

enum class broker {
  database, // `db:`
  apart,    // The file `broker.db`.
  down,     // A file whose folder is missing until `repair_broker`.
};

#define EITHER_BROKER GENERATE(broker::database, broker::apart)

/// A sandbox with a database that has an empty outbox and an empty table `notes (note)`.
class shop : public sandbox {
public:
  /// `untouched` gives a database in which mailroom has made no tables.
  explicit shop(broker kind, bool untouched = false);

  /// As the sandbox's, with the database.
  settings with(const overrides& changes = {}) const;
  command peer(const std::string& role, const overrides& changes = {}) const;

  void repair_broker() const;
  texts notes() const;
  void wait_until_outbox_is_empty() const;

  const std::string database;
  const std::string database_url;
  const own_connection own{database};

private:
  shop(broker kind, const std::string& name);
  overrides with_database(overrides changes) const;

  broker kind_;
};

inline const overrides quick_poll{{"messaging.db.poll", "20ms"}};

/// The statement that the manual gives to other programs.
std::string insert(const std::string& destination, const std::string& payload);
void note(transaction& tx, const std::string& text);

/// Throws unless the actor comes back.
void kill_actor(app& running, const std::string& path);

} // namespace mailroom::test
