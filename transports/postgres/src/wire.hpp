#pragma once

#include <mailroom/sql/server_terms.hpp>

#include <libpq-fe.h>

#include <memory>

namespace mailroom::postgres {

using result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

/// A libpq connection in pipeline mode, on which nothing waits past a deadline.
class wire {
public:
  wire(const transports::server_access& access, instant deadline);

  PGconn* get() const { return connection_.get(); }
  void set_deadline(instant deadline) { deadline_ = deadline; }

  /// Takes the return value of a PQsend function.
  void queued(int sent);
  void queue(const char* command);
  std::size_t queue_length() const { return queue_length_; }
  /// One round trip for all that is queued. `on_result` gets each place in the queue and its
  /// result.
  void exchange(const std::function<void(std::size_t, PGresult*)>& on_result = {});
  /// From now on, a statement that the server refuses throws database_error.
  void serve_user() { serves_user_ = true; }
  /// Lets other code use the connection until the next call here.
  PGconn* lend();
  /// Where a statement is about to be sent.
  PGconn* pipeline();
  /// Reads what has arrived.
  void consume();

private:
  void connect(const endpoint& host, bool encrypted, instant deadline);
  void wait(short events) const;
  result next_result();
  [[noreturn]] void fail_to_connect() const;
  [[noreturn]] void fail(const PGresult* failed) const;

  const transports::server_access& access_;
  instant deadline_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
  std::size_t queue_length_ = 0;
  bool serves_user_ = false;
};

} // namespace mailroom::postgres
