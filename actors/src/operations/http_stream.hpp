#pragma once

// Part of http_server.cpp, the one file that compiles Asio and Beast.

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>
#include <mailroom/settings.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <fmt/format.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

namespace mailroom::detail {

namespace asio = boost::asio;

using http_socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

/// The certificate and key of `mailroom.http.tls.*`.
class server_tls {
public:
  explicit server_tls(const settings& from)
      : certificate_{from.text("mailroom.http.tls.certificate")},
        key_{from.text("mailroom.http.tls.key")} {
    if (!is_on() && !key_.empty())
      throw usage_error{"mailroom.http.tls.key is set; set mailroom.http.tls.certificate too"};
    if (key_.empty())
      key_ = certificate_;
    if (is_on())
      load();
  }

  bool is_on() const { return !certificate_.empty(); }

  /// Null without TLS. Renewed files take effect here.
  asio::ssl::context* context() {
    if (is_on() && written() != loaded_)
      try {
        load();
      } catch (const usage_error& cause) {
        log::warn(fmt::format("the old certificate stays in use: {}", cause.what()));
      }
    return context_.get();
  }

private:
  using times = std::pair<std::filesystem::file_time_type, std::filesystem::file_time_type>;

  times written() const {
    std::error_code ignored;
    return {std::filesystem::last_write_time(certificate_, ignored),
            std::filesystem::last_write_time(key_, ignored)};
  }

  void load() {
    loaded_ = written();
    auto made = std::make_unique<asio::ssl::context>(asio::ssl::context::tls_server);
    auto* const handle = made->native_handle();
    SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
    SSL_CTX_set_options(handle, SSL_OP_NO_RENEGOTIATION);
    // OpenSSL would ask the terminal.
    SSL_CTX_set_default_passwd_cb(handle, [](char*, int, int, void*) { return 0; });
    boost::system::error_code failed;
    made->use_certificate_chain_file(certificate_, failed);
    if (failed)
      throw usage_error{fmt::format("cannot read a certificate from '{}'; set "
                                    "mailroom.http.tls.certificate to a PEM file that holds one",
                                    certificate_)};
    made->use_private_key_file(key_, asio::ssl::context::pem, failed);
    if (failed || SSL_CTX_check_private_key(handle) != 1)
      throw usage_error{fmt::format("cannot read the key of '{}' from '{}'; set "
                                    "mailroom.http.tls.key to a PEM file that holds it, with no "
                                    "passphrase",
                                    certificate_, key_)};
    context_ = std::move(made);
  }

  std::string certificate_;
  std::string key_;
  times loaded_;
  std::unique_ptr<asio::ssl::context> context_;
};

/// A client's socket, with or without TLS.
class http_stream : public std::enable_shared_from_this<http_stream> {
public:
  /// It must keep the stream alive.
  using completion = std::function<void(boost::system::error_code, std::size_t)>;

  http_stream(http_socket socket, asio::ssl::context* tls) : socket_{std::move(socket)} {
    if (tls != nullptr)
      tls_.emplace(socket_, *tls);
  }

  bool is_open() const { return socket_.is_open(); }

  void greet(completion then) {
    if (!tls_)
      return then({}, 0);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [then = std::move(then)](auto failed) { then(failed, 0); });
  }

  void read(asio::mutable_buffer room, completion then) {
    if (tls_ && !has_ended_output_)
      return tls_->async_read_some(room, std::move(then));
    socket_.async_read_some(room, std::move(then));
  }

  /// How many bytes went without a wait. TLS cannot take back a record, so it tries none.
  std::size_t write_at_once(std::string_view bytes) {
    boost::system::error_code ignored;
    return tls_ ? 0 : socket_.write_some(asio::buffer(bytes), ignored);
  }

  void write(asio::const_buffer bytes, completion then) {
    if (tls_)
      return tls_->async_write_some(bytes, std::move(then));
    socket_.async_write_some(bytes, std::move(then));
  }

  /// Sends a few bytes, whose loss does no harm.
  void mention(std::string text) {
    const auto kept = std::make_shared<const std::string>(std::move(text));
    if (tls_)
      write(asio::buffer(*kept), [self = shared_from_this(), kept](auto, std::size_t) {});
    else
      write_at_once(*kept);
  }

  /// Later reads give the bytes as they came, to be dropped.
  void end_output(completion then) {
    has_ended_output_ = true;
    auto end = [this, then = std::move(then)](boost::system::error_code failed) {
      socket_.shutdown(http_socket::shutdown_send, failed);
      then({}, 0);
    };
    if (!tls_)
      return end({});
    // So that it sends its own notice, and waits for none.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown(std::move(end));
  }

  void close() {
    boost::system::error_code ignored;
    socket_.close(ignored);
  }

private:
  http_socket socket_;
  std::optional<asio::ssl::stream<http_socket&>> tls_;
  bool has_ended_output_ = false;
};

} // namespace mailroom::detail
