#include "wire.hpp"

#include <mailroom/error.hpp>

#include <errmsg.h>
#include <fmt/format.h>
#include <mysql.h>
#include <mysqld_error.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cctype>
#include <charconv>

namespace mailroom::mysql {
namespace {

// The connector's own timeouts are whole seconds, and its hook for waiting takes no context.
thread_local instant current_deadline;

// Under TLS the connector blocks in the socket, and asks the hook only when that times out, and
// always about reading, even if it was writing. So both wait in slices, and it tries again.
constexpr std::chrono::microseconds tls_slice{20'000};

int wait_for_io(my_socket socket, my_bool to_read, int) {
  const auto until =
      to_read != 0 ? std::min(current_deadline, steady_now() + tls_slice) : current_deadline;
  if (sql::wait_for_socket(socket, to_read != 0 ? POLLIN : POLLOUT, until) ||
      steady_now() < current_deadline)
    return 1;
  errno = ETIMEDOUT;
  return 0;
}

void adjust_socket(my_socket socket) {
  const timeval slice{.tv_usec = tls_slice.count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(socket, SOL_SOCKET, option, &slice, sizeof slice);
  // A child of this program would keep the session, and its locks, alive.
  ::fcntl(socket, F_SETFD, FD_CLOEXEC);
}

std::string ssl_mode(const transports::server_access& access) {
  auto mode = access.option("ssl-mode").value_or("PREFERRED");
  for (auto& letter : mode)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return mode;
}

sql::encryption encryption_for(const transports::server_access& access, const endpoint& host) {
  const auto mode = ssl_mode(access);
  if (mode == "PREFERRED")
    return sql::default_encryption(access, host.host);
  // Even REQUIRED verifies: encrypting to whoever answers protects nothing.
  return mode == "DISABLED" ? sql::encryption::off : sql::encryption::required;
}

/// Lost links, locks and deadlocks, a server that is busy or shutting down, a replica, and lost
/// tables, which the next connection makes again.
bool passes_by_itself(unsigned code) {
  constexpr std::array<unsigned, 20> passing{
      CR_CONNECTION_ERROR,
      CR_CONN_HOST_ERROR,
      CR_UNKNOWN_HOST,
      CR_SERVER_GONE_ERROR,
      CR_SERVER_LOST,
      CR_SERVER_LOST_EXTENDED,
      CR_ERR_NET_READ,
      CR_ERR_NET_WRITE,
      ER_CON_COUNT_ERROR,
      ER_TOO_MANY_USER_CONNECTIONS,
      ER_SERVER_SHUTDOWN,
      ER_LOCK_WAIT_TIMEOUT,
      ER_LOCK_DEADLOCK,
      ER_QUERY_INTERRUPTED,
      ER_CONNECTION_KILLED,
      ER_OPTION_PREVENTS_STATEMENT,
      ER_ERROR_DURING_COMMIT,
      ER_NO_SUCH_TABLE,
      ER_UNKNOWN_COM_ERROR, // A cluster node that is not ready.
      4031};                // MySQL ended an idle session.
  return std::ranges::count(passing, code) > 0 ||
         (code >= ER_NET_READ_ERROR_FROM_PIPE && code <= ER_NET_WRITE_INTERRUPTED);
}

std::string_view way_out(unsigned code) {
  switch (code) {
  case ER_ACCESS_DENIED_ERROR: // MariaDB says no more than this when TLS is what is missing.
    return "; check the URL's user and password, and whether the account needs TLS (ca-file) or a "
           "certificate (cert-file)";
  case 3159: // MySQL's require_secure_transport.
    return "; add a ca-file, or ssl-mode=VERIFY_IDENTITY";
  case ER_DBACCESS_DENIED_ERROR:
  case ER_BAD_DB_ERROR:
    return "; check the URL's user, password and database";
  case ER_TABLEACCESS_DENIED_ERROR:
    return "; grant that right, or have an owner run `mailroom migrate`";
  case ER_DISK_FULL:
  case ER_RECORD_FILE_FULL:
    return "; free some space on the server's disk";
  case CR_SSL_CONNECTION_ERROR:
    return "; check ca-file, cert-file and key-file, or turn TLS off with ssl-mode=DISABLED";
  case CR_CONNECTION_ERROR:
  case CR_CONN_HOST_ERROR:
  case CR_UNKNOWN_HOST:
    return "; check that the server is up at that address";
  default:
    return "";
  }
}

class text_row final : public sql::row {
public:
  text_row(MYSQL_ROW fields, const unsigned long* lengths) : fields_{fields}, lengths_{lengths} {}

  std::int64_t integer(int column) const override {
    const auto digits = bytes(column);
    std::int64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return number;
  }

  std::string_view bytes(int column) const override { return {fields_[column], lengths_[column]}; }

private:
  MYSQL_ROW fields_;
  const unsigned long* lengths_;
};

} // namespace

transports::server_access check_url(const url& address) {
  transports::server_access access{address, {"ssl-mode", "socket"}};
  constexpr std::array modes{"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"};
  if (std::ranges::count(modes, ssl_mode(access)) == 0)
    throw usage_error{fmt::format("unknown ssl-mode in '{}'; write VERIFY_IDENTITY or DISABLED",
                                  address.redacted)};
  if (sql::database_name(address).empty())
    throw usage_error{fmt::format(
        "'{}' names no database; write mysql://USER:PASSWORD@HOST/DATABASE", address.redacted)};
  return access;
}

void wire::closer::operator()(MYSQL* connection) const {
  // Closing says goodbye, which must not wait for a peer that has gone silent.
  current_deadline = {};
  mysql_close(connection);
}

wire::wire(const transports::server_access& access, instant deadline) : access_{access} {
  sql::try_each_host(access.address(), deadline, [this](const endpoint& host, instant by) {
    deadline_ = by;
    const auto encryption = encryption_for(access_, host);
    bool connected = connect(host, encryption != sql::encryption::off);
    if (!connected && encryption == sql::encryption::if_offered &&
        std::string_view{mysql_error(connection_.get())}.ends_with("does not support it"))
      connected = connect(host, false);
    if (!connected)
      fail();
    adjust_socket(mysql_get_socket(connection_.get()));
    run("SELECT @@read_only", 0, [this](const sql::row& found) {
      if (found.integer(0) != 0)
        fail(ER_OPTION_PREVENTS_STATEMENT, "the server is read-only; name the primary");
    });
  });
  deadline_ = deadline;
}

bool wire::connect(const endpoint& host, bool encrypted) {
  connection_.reset(mysql_init(nullptr));
  auto* connection = connection_.get();
  if (connection == nullptr)
    throw std::bad_alloc{};
  const auto set = [connection](mysql_option option, const auto& value) {
    mysql_optionsv(connection, option, &value);
  };
  // Without a timeout of its own, the connector would not call the hook.
  set(MYSQL_OPT_CONNECT_TIMEOUT, 1U);
  set(MYSQL_OPT_READ_TIMEOUT, 3600U);
  set(MYSQL_OPT_WRITE_TIMEOUT, 3600U);
  mysql_optionsv(connection, MARIADB_OPT_IO_WAIT, wait_for_io);
  // Or the server could ask for any file of ours.
  set(MYSQL_OPT_LOCAL_INFILE, 0U);
  mysql_optionsv(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");

  const auto socket = access_.option("socket");
  if (!socket && !host.host.empty())
    set(MYSQL_OPT_PROTOCOL, unsigned{MYSQL_PROTOCOL_TCP});
  set(MYSQL_OPT_SSL_ENFORCE, static_cast<my_bool>(encrypted));
  set(MYSQL_OPT_SSL_VERIFY_SERVER_CERT, static_cast<my_bool>(encrypted));
  for (const auto& [option, name] : {std::pair{MYSQL_OPT_SSL_CA, "ca-file"},
                                     {MYSQL_OPT_SSL_CERT, "cert-file"},
                                     {MYSQL_OPT_SSL_KEY, "key-file"}})
    if (const auto path = access_.readable_file(name); encrypted && !path.empty())
      mysql_optionsv(connection, option, path.c_str());

  const auto& address = access_.address();
  current_deadline = deadline_;
  return mysql_real_connect(connection, socket || host.host.empty() ? nullptr : host.host.c_str(),
                            address.user.c_str(), access_.password().c_str(),
                            sql::database_name(address).c_str(), host.port.value_or(3306),
                            socket ? socket->c_str() : nullptr,
                            CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS) != nullptr;
}

void wire::append_literal(std::string& out, const sql::value& parameter) const {
  if (const auto* number = std::get_if<std::int64_t>(&parameter)) {
    fmt::format_to(std::back_inserter(out), "{}", *number);
  } else if (const auto* list = std::get_if<sql::any_of>(&parameter)) {
    fmt::format_to(std::back_inserter(out), "{}", fmt::join(list->numbers, ","));
  } else {
    const auto* blob = std::get_if<sql::blob>(&parameter);
    const auto bytes = blob != nullptr ? blob->bytes : std::get<std::string_view>(parameter);
    out += "_binary'";
    const auto start = out.size();
    out.resize(start + bytes.size() * 2 + 1);
    out.resize(start + mysql_real_escape_string(connection_.get(), &out[start], bytes.data(),
                                                bytes.size()));
    out += '\'';
  }
}

void wire::run(std::string_view statements, std::size_t first_read, const sql::row_reader& reader) {
  auto* connection = connection_.get();
  current_deadline = deadline_;
  int status = mysql_real_query(connection, statements.data(), statements.size()) != 0 ? 1 : 0;
  for (std::size_t place = 0; status == 0; ++place, status = mysql_next_result(connection)) {
    const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> rows{mysql_use_result(connection),
                                                                mysql_free_result};
    while (auto* fields = rows ? mysql_fetch_row(rows.get()) : nullptr)
      if (reader && place >= first_read)
        reader(text_row{fields, mysql_fetch_lengths(rows.get())});
    if (mysql_errno(connection) != 0)
      fail();
  }
  if (status > 0)
    fail();
}

prepared_statement wire::prepare(std::string_view sql) {
  return {lend(), sql, [this](unsigned code, std::string_view cause) { fail(code, cause); }};
}

MYSQL* wire::lend() {
  current_deadline = deadline_;
  return connection_.get();
}

bool in_transaction(MYSQL* connection) {
  unsigned status = 0;
  mariadb_get_infov(connection, MARIADB_CONNECTION_SERVER_STATUS, &status);
  return (status & SERVER_STATUS_IN_TRANS) != 0 || (status & SERVER_STATUS_AUTOCOMMIT) == 0;
}

bool wire::found_existing() const {
  const auto code = mysql_errno(connection_.get());
  return code == ER_TABLE_EXISTS_ERROR || code == ER_DUP_KEYNAME;
}

void wire::fail() const {
  fail(mysql_errno(connection_.get()), mysql_error(connection_.get()));
}

void wire::fail(unsigned code, std::string_view cause) const {
  const auto& name = access_.address().redacted;
  if (steady_now() >= deadline_ && code >= CR_MIN_ERROR && code <= CR_MAX_ERROR)
    throw unavailable{
        fmt::format("'{}' did not answer within mailroom.messaging.timeout; check the "
                    "server, the network and who holds locks",
                    name)};
  const auto text = fmt::format("cannot use '{}': {}{}", name, cause, way_out(code));
  // The connector reports a TLS link that merely broke under the same code as a bad certificate.
  const bool tls_link_broke =
      code == CR_SSL_CONNECTION_ERROR &&
      std::ranges::none_of(
          std::array{"ertificate", "alert", "key", "support"},
          [cause](const char* word) { return cause.find(word) != std::string_view::npos; });
  const bool is_outage = (passes_by_itself(code) && code != ER_NO_SUCH_TABLE) || tls_link_broke ||
                         code == ER_DISK_FULL || code == ER_RECORD_FILE_FULL;
  if (serves_user_ && !is_outage)
    throw database_error{std::string{cause}};
  if (passes_by_itself(code) || tls_link_broke)
    throw unavailable{text};
  throw needs_repair{text};
}

} // namespace mailroom::mysql
