#include "client/socket.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <poll.h>
#include <sys/socket.h>

namespace mailroom::amqp {
namespace {

constexpr std::size_t read_size = 128 << 10;

std::string system_text(int code) {
  return std::generic_category().message(code);
}

} // namespace

socket::socket(const endpoint& peer, const transports::server_access& access, instant deadline)
    : name_{"RabbitMQ at " + net::host_and_port(peer.host, *peer.port)}, input_(read_size, '\0') {
  if (access.address().scheme == "amqps") {
    tls_ = net::begin_tls(net::tls_files{access}, peer.host, name_);
    // Through memory, so that OpenSSL neither waits nor raises SIGPIPE.
    SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }
  descriptor_ = net::dial(peer.host, *peer.port, name_, deadline);
  if (tls_)
    shake_hands(deadline);
}

void socket::shake_hands(instant deadline) {
  for (;;) {
    ERR_clear_error();
    const int result = SSL_connect(tls_.get());
    net::require_trusted(tls_.get(), name_);
    if (result != 1 && SSL_get_error(tls_.get(), result) != SSL_ERROR_WANT_READ)
      fail_tls();
    flush();
    if (result == 1)
      return;
    if (!net::await(number(), has_unsent() ? POLLIN | POLLOUT : POLLIN, deadline))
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
    fail(net::last_tls_error());
  net::fail_handshake(name_, net::last_tls_error());
}

} // namespace mailroom::amqp
