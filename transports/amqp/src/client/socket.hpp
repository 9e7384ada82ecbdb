#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/server_access.hpp>

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace mailroom::amqp {

class descriptor {
public:
  explicit descriptor(int number = -1) : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor();

  int get() const { return number_; }

private:
  int number_;
};

/// For poll(2).
int milliseconds_until(instant deadline);

/// A TCP or TLS stream that, once it is open, never waits. rabbitmq-c's own sockets write each
/// frame apart, wait with no deadline, and accept no certificate for an IP address.
class socket {
public:
  socket(const endpoint& peer, const transports::server_access& access, instant deadline);

  int number() const { return descriptor_.get(); }
  /// "RabbitMQ at HOST:PORT".
  const std::string& name() const { return name_; }

  /// What is appended here leaves with the next flush.
  std::string& output() { return output_; }
  void flush();
  bool has_unsent() const { return sent_ < leaving_.size(); }
  /// What has arrived, if anything. Good until the next call.
  std::string_view receive();

  /// For an error, until the peer has shown that it speaks this protocol.
  std::string_view scheme_advice() const;
  void trust_scheme() { trusted_ = true; }

private:
  struct tls_deleter {
    void operator()(SSL* session) const;
  };

  void connect(const endpoint& peer, instant deadline);
  void prepare_tls(const std::string& host, const transports::server_access& access);
  void shake_hands(instant deadline);
  std::string_view receive_raw();
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_tls() const;

  std::string name_;
  descriptor descriptor_;
  std::unique_ptr<SSL, tls_deleter> tls_;
  std::string output_;
  std::string leaving_; // As it goes on the network.
  std::size_t sent_ = 0;
  std::string input_;
  std::string decrypted_;
  bool trusted_ = false;
};

} // namespace mailroom::amqp
