#pragma once

#include <cstdlib>

#include <sqlite3.h>

#include "redis/instance.hpp"

namespace mailroom::test {

/// Runs statements as another program would, and gives the values that they selected.
inline texts run_on_file(const std::string& path, const std::string& statements) {
  sqlite3* opened = nullptr;
  sqlite3_open(path.c_str(), &opened);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> file{opened, sqlite3_close};
  sqlite3_busy_timeout(opened, static_cast<int>(deadline.count()));
  texts values;
  const auto collect = [](void* into, int, char** row, char**) {
    static_cast<texts*>(into)->emplace_back(row[0] != nullptr ? row[0] : "");
    return 0;
  };
  if (sqlite3_exec(opened, statements.c_str(), collect, &values, nullptr) != SQLITE_OK)
    throw std::runtime_error{sqlite3_errmsg(opened)};
  return values;
}

/// An empty store of the kind that scripts/with-server runs, or else an SQLite file.
class empty_store {
public:
  empty_store() {
    if (kind == "redis")
      address = redis.emplace().url();
    else if (kind != "sqlite")
      address = server::address{.database = database_ = server::new_database()}.url();
  }

  texts sql(const std::string& statements) const {
    return kind == "sqlite" ? run_on_file("shop.db", statements)
                            : lines_of(server::admin(statements + ";", database_));
  }

  /// An SQL literal.
  std::string blob(std::string_view bytes) const {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : bytes)
      hex += {digits[byte >> 4], digits[byte & 15]};
    return (kind == "postgres" ? "'\\x" : "X'") + hex + "'";
  }

  const std::string kind = std::getenv("SERVER_PORT") == nullptr ? "sqlite"
                           : server::is(server::kind::redis)     ? "redis"
                           : server::is(server::kind::mysql)     ? "mysql"
                                                                 : "postgres";
  std::string address = "sqlite:shop.db";
  std::optional<instance> redis;

private:
  std::string database_;
};

struct own_store : empty_store, sandbox {
  own_store() : sandbox{address} {}

  /// Leases what the group has, straight from the back end.
  transports::exchange_reply exchange(transports::connection& over, std::size_t messages,
                                      std::vector<transports::settlement> settle = {},
                                      bool ordered = false) const {
    const transports::exchange_request request{
        std::make_shared<transports::subscription>(transports::group_spec{orders, "workers"},
                                                   ordered),
        std::move(settle),
        {},
        {messages, 64 << 20}};
    over.set_deadline(steady_now() + deadline);
    return over.exchange(std::vector{&request}).at(0);
  }

  /// A key beside the stream of `orders`.
  std::string key(const std::string& job) const { return "mailroom:1:{" + orders + "}:" + job; }
};

inline const overrides quick_poll{{"messaging.db.poll", "20ms"}, {"messaging.lease", "1s"}};

inline void wait_for_all(const recorder<>& seen, const texts& wanted) {
  seen.wait_until(
      [&](const texts& got) { return std::ranges::includes(distinct(got), sorted(wanted)); });
}

inline std::vector<message> wait_for_letters(app& any, const std::string& origin,
                                             std::size_t count) {
  std::vector<message> letters;
  eventually("dead letters",
             [&] { return (letters = any.dead_letters(origin).list()).size() >= count; });
  return letters;
}

} // namespace mailroom::test
