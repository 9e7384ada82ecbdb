// The raw limit on MySQL: statements of many rows on one connection, with a lease on each row.

#include "raw.hpp"

#include <boost/url/url_view.hpp>
#include <fmt/format.h>
#include <mysql.h>

#include <stdexcept>

namespace bench {

namespace {

class store {
public:
  explicit store(const std::string& address) : connection_{mysql_init(nullptr)} {
    const boost::urls::url_view url{address};
    check(mysql_real_connect(connection_.get(), url.host().c_str(), url.user().c_str(),
                             url.password().c_str(), url.segments().front().c_str(),
                             url.port_number(), nullptr, 0) != nullptr);
    run("set session transaction isolation level read committed");
    run("create table if not exists messages (id bigint auto_increment primary key,"
        "  leased_until bigint not null default 0, payload blob)");
  }

  void insert(std::size_t first, std::size_t end) {
    std::string sql = "insert into messages (payload) values ";
    // A payload has no single quote and no backslash.
    for (auto number = first; number < end; ++number)
      sql.append("('").append(payload(number)).append("'),");
    sql.pop_back();
    run(sql);
  }

  bool exchange(tally& seen) {
    run("begin");
    if (!held_.empty())
      run(fmt::format("delete from messages where id in ({})", fmt::join(held_, ",")));
    const auto rows = run(fmt::format("select id, payload from messages"
                                      "  where id > {} and leased_until <= unix_timestamp()"
                                      "  order by id limit {} for update skip locked",
                                      held_.empty() ? 0 : held_.back(), raw_batch_size));
    held_.clear();
    while (auto* const row = mysql_fetch_row(rows.get())) {
      held_.push_back(std::stoul(row[0]));
      seen.mark(number_of({row[1], payload_size}));
    }
    if (!held_.empty()) {
      run(fmt::format("update messages set leased_until = unix_timestamp() + 60 where id in ({})",
                      fmt::join(held_, ",")));
    }
    run("commit");
    return !held_.empty();
  }

  std::size_t unfinished() {
    return std::stoul(mysql_fetch_row(run("select count(*) from messages").get())[0]);
  }

private:
  using reply = owner<MYSQL_RES, mysql_free_result>;

  void check(bool succeeded) {
    if (!succeeded)
      throw std::runtime_error{mysql_error(connection_.get())};
  }

  reply run(std::string_view sql) {
    check(mysql_real_query(connection_.get(), sql.data(), sql.size()) == 0);
    reply rows{mysql_store_result(connection_.get())};
    check(mysql_errno(connection_.get()) == 0);
    return rows;
  }

  owner<MYSQL, mysql_close> connection_;
  std::vector<std::size_t> held_;
};

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, raw_steps<store>(),
                    fmt::format("MariaDB Connector/C {}", mysql_get_client_info()));
}
