#pragma once

#include <mailroom/backoff.hpp>
#include <mailroom/duration.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom::http {

enum class fault {
  none,
  unreachable, // No connection, or it broke.
  timed_out,
  cancelled,
  untrusted, // The server's certificate does not verify.
  too_large, // The status and the headers are there, and the start of the body.
  unusable,  // The request can never be sent: its URL is not http or https, say.
};

struct reply {
  http::fault fault = fault::none;
  std::string why{}; // Of the fault. It holds no header, password, path or query.
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers{}; // By their names in lower case.
  std::string body{};
  bool sent = false; // The request had begun to leave, so it may have had its effect.

  bool ok() const { return fault == fault::none && status / 100 == 2; }
};

/// No connection, 408, 429, or a 5xx other than 501.
bool is_transient(const reply& got);

/// For AWS Signature Version 4.
struct aws_signer {
  std::string region;
  std::string service;
  std::string key_id;
  std::string secret;
};

struct request {
  std::string method = "POST";
  std::string url{};
  std::vector<std::pair<std::string, std::string>> headers{};
  std::string body{};
  duration timeout{30'000}; // For connecting, every try and the waits between them.
  std::size_t most_reply_bytes = 1 << 20;
  bool direct = false; // Past any proxy that the environment names.
  std::optional<aws_signer> signer{};
  /// Says which replies are worth another try. Without it there is one try. When time is up, the
  /// last reply is the result.
  std::function<bool(const reply&)> retry_when{};
  backoff retry_pace{.first = duration{50}, .most = duration{2000}, .jitter = 0.5};
};

/// Keeps connections alive and runs any number of requests at once, on one thread of its own. It
/// speaks only http and https, verifies certificates, and follows no redirect. Any thread may call
/// it.
class client {
public:
  /// Trusts the authorities in a PEM file, or else the system's.
  explicit client(std::string ca_file = {});
  /// Cancels what is under way.
  ~client();

  /// Waits for the reply. Every failure is a `fault` in it.
  reply send(request wanted, std::stop_token stop = {});

  /// Calls `done` once, on the client's thread, where it must neither block nor throw.
  void start(request wanted, std::function<void(reply)> done, std::stop_token stop = {});

private:
  class loop;
  std::unique_ptr<loop> loop_;
};

/// Percent-encodes all but letters, digits and `-._~`, for a path, a query or a form.
std::string escape(std::string_view text);

} // namespace mailroom::http
