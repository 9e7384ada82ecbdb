#include "wire.hpp"

#include "parameters.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <poll.h>

#include <algorithm>

namespace mailroom::postgres {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [text](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

std::string first_line(std::string_view text) {
  return std::string{text.substr(0, text.find('\n'))};
}

/// By SQLSTATE: lost links, deadlocks, a server short of resources or shutting down, timeouts, a
/// primary that has become a standby, and lost tables, which the next connection makes again.
bool passes_by_itself(std::string_view state) {
  return state.empty() || state.starts_with("08") || state.starts_with("40") ||
         (state.starts_with("53") && state != "53100") || state.starts_with("57") ||
         state == "55P03" || state == "25P03" || state == "25006" || state == "42P01" ||
         state == "0A000"; // A prepared statement whose table has changed.
}

std::string_view way_out(std::string_view state) {
  if (state == "42501")
    return "; grant that right, or have an owner run `mailroom migrate`";
  if (state == "3F000")
    return "; create the schema, or correct the search path";
  return state == "53100" ? "; free some space on the server's disk" : "";
}

} // namespace

wire::wire(const transports::server_access& access, instant deadline)
    : access_{access}, deadline_{deadline} {
  sql::try_each_host(access.address(), deadline, [this](const endpoint& host, instant by) {
    const auto encryption = encryption_for(access_, host);
    connect(host, encryption != sql::encryption::off, by);
    if (PQstatus(get()) != CONNECTION_OK && encryption == sql::encryption::if_offered &&
        mentions(PQerrorMessage(get()), {"server does not support SSL"}))
      connect(host, false, by);
    if (PQstatus(get()) != CONNECTION_OK)
      fail_to_connect();
  });
  deadline_ = deadline;
  PQsetErrorVerbosity(get(), PQERRORS_DEFAULT);
}

PGconn* wire::pipeline() {
  if (PQpipelineStatus(get()) == PQ_PIPELINE_OFF &&
      (PQsetnonblocking(get(), 1) != 0 || PQenterPipelineMode(get()) != 1))
    fail(nullptr);
  return get();
}

PGconn* wire::lend() {
  if (queue_length_ > 0)
    exchange();
  if (PQexitPipelineMode(get()) != 1 || PQsetnonblocking(get(), 0) != 0)
    fail(nullptr);
  return get();
}

void wire::connect(const endpoint& host, bool encrypted, instant deadline) {
  deadline_ = deadline;
  const auto parameters = connection_parameters(access_, host, encrypted);
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : parameters) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset(PQconnectStartParams(keywords.data(), values.data(), 0));
  if (!connection_)
    throw std::bad_alloc{};

  // The only way to learn the SQLSTATE of a refused connection.
  PQsetErrorVerbosity(get(), PQERRORS_VERBOSE);
  PQsetNoticeProcessor(
      get(), [](void*, const char* notice) { log::debug(notice); }, nullptr);
  for (auto step = PQstatus(get()) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
       step != PGRES_POLLING_OK && step != PGRES_POLLING_FAILED; step = PQconnectPoll(get()))
    wait(step == PGRES_POLLING_READING ? POLLIN : POLLOUT);
}

void wire::fail_to_connect() const {
  const std::string_view whole = PQerrorMessage(get());
  const auto text =
      fmt::format("cannot connect to '{}': {}", access_.address().redacted, first_line(whole));
  if (mentions(whole, {"certificate", "private key", "tlsv1", "not support SSL"}))
    throw needs_repair{text + "; check ca-file, cert-file and key-file, or turn TLS off with "
                              "sslmode=disable"};
  if (mentions(whole, {"no encryption", "SSL off", "SSL required"}))
    throw needs_repair{text + "; if the server wants TLS, add a ca-file or sslmode=verify-full"};
  if (PQconnectionNeedsPassword(get()) != 0 ||
      mentions(whole,
               {" 28P01: ", " 28000: ", " 3D000: ", " 42501: ", "authentication",
                "no such database", "invalid ", "unsupported startup", "definition of service"}))
    throw needs_repair{text + "; check the URL's user, password, database and options"};
  throw unavailable{text + "; check that the server is up at that address"};
}

void wire::wait(short events) const {
  if (!sql::wait_for_socket(PQsocket(get()), events, deadline_))
    throw unavailable{
        fmt::format("'{}' did not answer within mailroom.messaging.timeout; check the "
                    "server, the network and who holds locks",
                    access_.address().redacted)};
}

void wire::queued(int sent) {
  if (sent != 1)
    fail(nullptr);
  ++queue_length_;
}

void wire::queue(const char* command) {
  queued(PQsendQueryParams(pipeline(), command, 0, nullptr, nullptr, nullptr, nullptr, 1));
}

void wire::consume() {
  if (PQconsumeInput(get()) != 1)
    fail(nullptr);
}

result wire::next_result() {
  while (PQisBusy(get()) != 0) {
    const int unsent = PQflush(get());
    if (unsent < 0)
      fail(nullptr);
    // Reading while writing, or both sides could wait for the other with full buffers.
    wait(unsent > 0 ? POLLIN | POLLOUT : POLLIN);
    consume();
  }
  return {PQgetResult(get()), PQclear};
}

void wire::exchange(const std::function<void(std::size_t, PGresult*)>& on_result) {
  if (PQpipelineSync(get()) != 1)
    fail(nullptr);
  const auto count = std::exchange(queue_length_, 0);
  for (std::size_t place = 0; place < count; ++place) {
    const auto next = next_result();
    const auto status = PQresultStatus(next.get());
    if (serves_user_ &&
        (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_EMPTY_QUERY))
      throw database_error{"the statement is empty, or is a COPY, which needs the native handle"};
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
      fail(next.get());
    if (on_result)
      on_result(place, next.get());
    next_result(); // The null that ends a statement's results.
  }
  if (const auto sync = next_result(); PQresultStatus(sync.get()) != PGRES_PIPELINE_SYNC)
    fail(sync.get());
}

void wire::fail(const PGresult* failed) const {
  const char* code = PQresultErrorField(failed, PG_DIAG_SQLSTATE);
  const char* cause = PQresultErrorField(failed, PG_DIAG_MESSAGE_PRIMARY);
  const std::string_view state = code != nullptr ? code : "";
  const bool is_outage =
      (passes_by_itself(state) && state != "42P01" && state != "0A000") || state == "53100";
  if (serves_user_ && !is_outage)
    throw database_error{cause != nullptr ? cause : std::string{state}};
  const auto text =
      fmt::format("cannot use '{}': {}{}", access_.address().redacted,
                  first_line(cause != nullptr ? cause : PQerrorMessage(get())), way_out(state));
  if (passes_by_itself(state))
    throw unavailable{text};
  throw needs_repair{text};
}

} // namespace mailroom::postgres
