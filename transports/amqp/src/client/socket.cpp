#include "client/socket.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <thread>

namespace mailroom::amqp {
namespace {

constexpr std::size_t read_size = 128 << 10;

struct resolution {
  int failure = 0;
  std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> first{nullptr, freeaddrinfo};
};

resolution resolve(const endpoint& peer, int flags) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  resolution found{
      getaddrinfo(peer.host.c_str(), std::to_string(*peer.port).c_str(), &hints, &first)};
  found.first.reset(first);
  return found;
}

/// Nothing can cancel getaddrinfo, so a name is resolved on a thread that can be left behind.
resolution resolve_by(const endpoint& peer, instant deadline) {
  if (auto numeric = resolve(peer, AI_NUMERICHOST); numeric.failure == 0)
    return numeric;
  std::packaged_task<resolution()> task{[peer] { return resolve(peer, 0); }};
  auto result = task.get_future();
  std::thread{std::move(task)}.detach();
  return result.wait_until(deadline) == std::future_status::ready ? result.get()
                                                                  : resolution{EAI_AGAIN};
}

bool await(int number, short events, instant deadline) {
  pollfd watched{number, events, 0};
  while (::poll(&watched, 1, milliseconds_until(deadline)) <= 0)
    if (steady_now() >= deadline)
      return false;
  return true;
}

std::string system_text(int code) {
  return std::generic_category().message(code);
}

std::string tls_text() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown cause";
}

} // namespace

descriptor::~descriptor() {
  if (number_ >= 0)
    ::close(number_);
}

int milliseconds_until(instant deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 3'600'000));
}

void socket::tls_deleter::operator()(SSL* session) const {
  SSL_free(session);
}

socket::socket(const endpoint& peer, const transports::server_access& access, instant deadline)
    : name_{peer.host.find(':') == std::string::npos
                ? fmt::format("RabbitMQ at {}:{}", peer.host, *peer.port)
                : fmt::format("RabbitMQ at [{}]:{}", peer.host, *peer.port)},
      input_(read_size, '\0') {
  if (access.address().scheme == "amqps")
    prepare_tls(peer.host, access);
  connect(peer, deadline);
  if (tls_)
    shake_hands(deadline);
}

void socket::connect(const endpoint& peer, instant deadline) {
  const auto found = resolve_by(peer, deadline);
  if (found.failure != 0)
    throw unavailable{fmt::format("cannot find {}: {}; check the host in the URL", name_,
                                  gai_strerror(found.failure))};
  int left = 0;
  for (const auto* next = found.first.get(); next != nullptr; next = next->ai_next)
    ++left;
  int failure = 0;
  for (const auto* next = found.first.get(); left > 0; next = next->ai_next, --left) {
    const auto share = steady_now() + (deadline - steady_now()) / left;
    descriptor_ =
        descriptor{::socket(next->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const bool refused = number() < 0 || ::connect(number(), next->ai_addr, next->ai_addrlen) != 0;
    failure = refused ? errno : 0;
    if (failure == EINPROGRESS) {
      socklen_t size = sizeof failure;
      failure = ETIMEDOUT;
      if (await(number(), POLLOUT, share))
        ::getsockopt(number(), SOL_SOCKET, SO_ERROR, &failure, &size);
    }
    if (failure == 0) {
      const int yes = 1;
      ::setsockopt(number(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
      return;
    }
  }
  throw unavailable{
      fmt::format("cannot connect to {}: {}; check that it is up", name_, system_text(failure))};
}

void socket::prepare_tls(const std::string& host, const transports::server_access& access) {
  const auto check = [](int result, std::string_view what, const std::string& path) {
    if (result != 1)
      throw needs_repair{fmt::format("cannot use the {} in '{}': {}; give a PEM file with no "
                                     "passphrase, and the key that belongs to the certificate",
                                     what, path, tls_text())};
  };
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner{SSL_CTX_new(TLS_client_method()),
                                                                SSL_CTX_free};
  auto* const context = owner.get();
  if (context == nullptr)
    fail_tls();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // Or OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  const auto authority = access.readable_file("ca-file");
  check(authority.empty() ? SSL_CTX_set_default_verify_paths(context)
                          : SSL_CTX_load_verify_file(context, authority.c_str()),
        "certificate authority", authority);
  if (const auto own = access.readable_file("cert-file"); !own.empty()) {
    check(SSL_CTX_use_certificate_chain_file(context, own.c_str()), "certificate", own);
    const auto key = access.option("key-file") ? access.readable_file("key-file") : own;
    check(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
  }

  tls_.reset(SSL_new(context));
  auto* const session = tls_.get();
  if (session == nullptr)
    fail_tls();
  // Through memory, so that OpenSSL neither waits nor raises SIGPIPE.
  SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) != 1 &&
      (SSL_set1_host(session, host.c_str()) != 1 ||
       SSL_set_tlsext_host_name(session, host.c_str()) != 1))
    throw needs_repair{fmt::format("no certificate can name {}; check the URL", name_)};
}

void socket::shake_hands(instant deadline) {
  for (;;) {
    ERR_clear_error();
    const int result = SSL_connect(tls_.get());
    if (const auto verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK)
      throw needs_repair{fmt::format("the certificate of {} is not trusted: {}; name its authority "
                                     "in ca-file, and use a host name that it lists",
                                     name_, X509_verify_cert_error_string(verdict))};
    if (result != 1 && SSL_get_error(tls_.get(), result) != SSL_ERROR_WANT_READ)
      fail_tls();
    flush();
    if (result == 1)
      return;
    if (!await(number(), has_unsent() ? POLLIN | POLLOUT : POLLIN, deadline))
      fail("the TLS handshake did not end in time");
    const auto bytes = receive_raw();
    BIO_write(SSL_get_rbio(tls_.get()), bytes.data(), static_cast<int>(bytes.size()));
  }
}

void socket::flush() {
  if (tls_) {
    std::size_t size = 0;
    if (!output_.empty() && SSL_write_ex(tls_.get(), output_.data(), output_.size(), &size) != 1)
      fail_tls();
    char* bytes = nullptr;
    size = BIO_get_mem_data(SSL_get_wbio(tls_.get()), &bytes);
    leaving_.append(bytes, size);
    BIO_reset(SSL_get_wbio(tls_.get()));
  } else if (leaving_.empty()) {
    leaving_.swap(output_);
  } else {
    leaving_ += output_;
  }
  output_.clear();

  while (has_unsent()) {
    const auto size = ::send(number(), &leaving_[sent_], leaving_.size() - sent_, MSG_NOSIGNAL);
    if (size < 0 && errno == EAGAIN)
      return;
    if (size < 0)
      fail(system_text(errno));
    sent_ += static_cast<std::size_t>(size);
  }
  sent_ = 0;
  leaving_.clear();
  if (leaving_.capacity() > 8 * read_size)
    leaving_.shrink_to_fit();
}

std::string_view socket::receive_raw() {
  const auto size = ::recv(number(), input_.data(), input_.size(), 0);
  if (size < 0 && errno == EAGAIN)
    return {};
  if (size <= 0)
    fail(size == 0 ? "it was closed" : system_text(errno));
  return {input_.data(), static_cast<std::size_t>(size)};
}

std::string_view socket::receive() {
  const auto bytes = receive_raw();
  if (!tls_)
    return bytes;
  BIO_write(SSL_get_rbio(tls_.get()), bytes.data(), static_cast<int>(bytes.size()));
  decrypted_.clear();
  ERR_clear_error();
  for (std::size_t size = 0; SSL_read_ex(tls_.get(), input_.data(), input_.size(), &size) == 1;)
    decrypted_.append(input_.data(), size);
  if (SSL_get_error(tls_.get(), 0) == SSL_ERROR_SSL)
    fail_tls();
  return decrypted_;
}

std::string_view socket::scheme_advice() const {
  return trusted_ ? ""
         : tls_   ? " and speaks TLS (if not, write amqp://)"
                  : " and does not expect TLS (if so, write amqps://)";
}

void socket::fail(std::string_view cause) const {
  throw unavailable{fmt::format("lost the connection to {}: {}; check that it is up{}", name_,
                                cause, scheme_advice())};
}

void socket::fail_tls() const {
  if (trusted_)
    fail(tls_text());
  throw needs_repair{fmt::format("TLS with {} failed: {}; check that the port speaks TLS, and give "
                                 "a cert-file and key-file that it trusts",
                                 name_, tls_text())};
}

} // namespace mailroom::amqp
