// The raw limit on PostgreSQL: prepared statements on one connection, with a lease on each row.

#include "raw.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace bench {

namespace {

constexpr std::uint32_t text_oid = 25;

void append_word(std::string& out, std::size_t word) {
  const std::uint32_t swapped = htonl(static_cast<std::uint32_t>(word));
  out.append(reinterpret_cast<const char*>(&swapped), sizeof swapped);
}

/// A text[] in the binary format.
std::string payload_array(std::size_t first, std::size_t end) {
  std::string array;
  // Dimensions, whether any is null, their type, their count and the first index.
  for (const auto word : std::initializer_list<std::size_t>{1, 0, text_oid, end - first, 1})
    append_word(array, word);
  for (auto number = first; number < end; ++number) {
    append_word(array, payload_size);
    array += payload(number);
  }
  return array;
}

class store {
public:
  explicit store(const std::string& url) : connection_{PQconnectdb(url.c_str())} {
    if (PQstatus(connection_.get()) != CONNECTION_OK)
      throw std::runtime_error{PQerrorMessage(connection_.get())};
    // With room in each page and no index on the lease, a lease is a heap-only update.
    run("create table if not exists messages"
        "  (id bigint generated always as identity (cache 1000) primary key,"
        "   leased_until timestamptz not null default '-infinity', payload text)"
        "  with (fillfactor = 50)");
    run("prepare store (text[]) as insert into messages (payload) select unnest($1)");
    run(fmt::format("prepare exchange (bigint[], bigint) as"
                    "  with finished as (delete from messages where id = any($1))"
                    "  update messages set leased_until = now() + '1 minute' where id = any(array("
                    "    select id from messages where id > $2 and leased_until <= now()"
                    "    order by id limit {} for update skip locked))"
                    "  returning id, payload",
                    raw_batch_size));
  }

  void insert(std::size_t first, std::size_t end) {
    const auto array = payload_array(first, end);
    const char* value = array.data();
    const auto size = static_cast<int>(array.size());
    const int binary = 1;
    checked(PQexecPrepared(connection_.get(), "store", 1, &value, &size, &binary, 0));
  }

  bool exchange(tally& seen) {
    const auto last = held_.empty() ? 0 : std::ranges::max(held_);
    const auto rows =
        run(fmt::format("execute exchange('{{{}}}', {})", fmt::join(held_, ","), last));
    held_.clear();
    for (int row = 0; row < PQntuples(rows.get()); ++row) {
      held_.push_back(std::stoul(PQgetvalue(rows.get(), row, 0)));
      seen.mark(number_of({PQgetvalue(rows.get(), row, 1), payload_size}));
    }
    return !held_.empty();
  }

  std::size_t unfinished() {
    return std::stoul(PQgetvalue(run("select count(*) from messages").get(), 0, 0));
  }

private:
  using reply = owner<PGresult, PQclear>;

  reply checked(PGresult* received) {
    reply owned{received};
    const auto status = PQresultStatus(received);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
      throw std::runtime_error{PQerrorMessage(connection_.get())};
    return owned;
  }

  reply run(const std::string& sql) { return checked(PQexec(connection_.get(), sql.c_str())); }

  owner<PGconn, PQfinish> connection_;
  std::vector<std::size_t> held_;
};

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, raw_steps<store>(),
                    fmt::format("libpq {}.{}", PQlibVersion() / 10000, PQlibVersion() % 10000));
}
