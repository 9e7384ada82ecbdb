#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace mailroom::test {

/// A TCP socket that listens on a free port of a loopback address.
class listening_socket {
public:
  listening_socket(const std::string& host, int backlog);
  listening_socket(const listening_socket&) = delete;
  listening_socket& operator=(const listening_socket&) = delete;
  ~listening_socket();

  int descriptor() const { return descriptor_; }
  int port() const;

private:
  int descriptor_;
};

/// A port at which connecting itself hangs, as it does behind a firewall that drops packets.
class full_port {
public:
  full_port();
  ~full_port();

  int port() const { return socket_.port(); }

private:
  listening_socket socket_{"127.0.0.1", 0};
  int filler_;
};

/// The network between a client and the test's server.
class proxy {
public:
  explicit proxy(const std::string& host = "127.0.0.1");
  ~proxy();

  int port() const { return socket_.port(); }

  /// Connections, old and new, stay open at both ends and carry nothing.
  void fall_silent();
  /// The same, from the moment that a client begins a TLS handshake.
  void fall_silent_at_handshake();
  /// New connections work again. Those that fell silent never do.
  void recover();
  /// Carries so many more bytes, and then nothing for a while.
  void stall_after(std::ptrdiff_t bytes, std::chrono::milliseconds time);
  /// Closes every connection.
  void cut();

  bool silent() const;

private:
  struct link {
    std::array<int, 2> ends; // The client's, then the server's.
    bool carries = true;
  };

  void run(const std::stop_token& stop);
  void carry(link& over, std::size_t from);

  listening_socket socket_;
  mutable std::mutex mutex_;
  std::vector<link> links_;
  bool silent_ = false;
  bool awaits_handshake_ = false;
  std::ptrdiff_t bytes_before_stall_ = 0;
  std::chrono::milliseconds stall_{};
  std::jthread thread_;
};

} // namespace mailroom::test
