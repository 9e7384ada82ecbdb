#pragma once

#include "conformance/sandbox.hpp"

/// The server that scripts/with-server runs for this program.
namespace mailroom::test::server {

enum class kind { redis, postgres, mysql };

bool is(kind which);
int port();
std::string password();
std::string folder();

void crash();
void stop();
void start(const texts& options = {});

/// The server's own client, with every right.
command admin_client(const std::string& database = "mailroom");
/// Returns what it printed, and throws if it failed.
std::string admin(const std::string& statements, const std::string& database = "mailroom");

/// Makes an empty SQL database in which the user `mailroom` has every right.
std::string new_database();

/// Puts the server back as it was, also after a test that has failed.
class restorer {
public:
  restorer() = default;
  restorer(const restorer&) = delete;
  restorer& operator=(const restorer&) = delete;
  ~restorer();
};

/// The parts of a URL. Left alone, they lead to the server.
struct address {
  std::string user = is(kind::redis) ? "" : "mailroom";
  std::string password = server::password();
  std::string host = "127.0.0.1";
  int port = server::port();
  std::string database = is(kind::redis) ? "0" : "mailroom";
  std::string options{};

  std::string url() const;
  /// These settings, and the URL.
  overrides with(overrides others = {}) const;
};

} // namespace mailroom::test::server

namespace mailroom::test {

void wait_until_up(const app& which);
/// Returns the cause.
std::string wait_until(const app& which, condition state);

/// Sends a message to a listener, both with these settings.
void check_round_trip(const sandbox& box, const settings& given);

/// The text of the needs_repair that a send throws, which it must do without waiting.
std::string refusal_of(app& sender, const std::string& destination);

/// For a sender whose timeout is `brief_timeout`, and whose server does not answer.
void check_times_out(app& sender, const std::string& destination,
                     const std::string& payload = "late");
inline const overrides brief_timeout{{"messaging.timeout", "1200ms"}};

/// Sends until it works, since a repair is noticed only at the next try.
void send_once_repaired(app& sender, const std::string& destination, const std::string& payload);

} // namespace mailroom::test
