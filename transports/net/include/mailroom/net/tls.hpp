#pragma once

// A TLS client that verifies its peer. All of these throw needs_repair, naming the way out.

#include <mailroom/server_access.hpp>

#include <openssl/types.h>

#include <memory>
#include <string>

namespace mailroom::net {

struct tls_deleter {
  void operator()(SSL* session) const;
};
using tls_session = std::unique_ptr<SSL, tls_deleter>;

/// Each path may be empty.
struct tls_files {
  explicit tls_files(const transports::server_access& access);

  std::string ca;
  std::string certificate;
  std::string key;
};

/// It accepts only a certificate for `host`, and has no socket yet.
tls_session begin_tls(const tls_files& files, const std::string& host, const std::string& name);
/// After a step of the handshake.
void require_trusted(const SSL* session, const std::string& name);
[[noreturn]] void fail_handshake(const std::string& name, std::string_view cause);

/// Takes the error that OpenSSL has left on this thread.
std::string last_tls_error();

} // namespace mailroom::net
