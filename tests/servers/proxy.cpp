#include "servers/proxy.hpp"

#include "servers/server.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace mailroom::test {
namespace {

int new_socket() {
  return ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

sockaddr_in address_of(const std::string& host, int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(port)),
          .sin_addr = {::inet_addr(host.c_str())}};
}

/// If nothing listens there, the socket reads as closed.
int connect_to(int port) {
  const int socket = new_socket();
  const auto address = address_of("127.0.0.1", port);
  std::ignore = ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return socket;
}

void hang_up(const std::array<int, 2>& ends) {
  for (const int end : ends)
    ::shutdown(end, SHUT_RDWR);
}

} // namespace

listening_socket::listening_socket(const std::string& host, int backlog)
    : descriptor_{new_socket()} {
  const auto address = address_of(host, 0);
  if (::bind(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(descriptor_, backlog) != 0)
    throw std::runtime_error{"cannot listen on " + host};
}

listening_socket::~listening_socket() {
  ::close(descriptor_);
}

int listening_socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

full_port::full_port() : filler_{connect_to(port())} {}

full_port::~full_port() {
  ::close(filler_);
}

proxy::proxy(const std::string& host)
    : socket_{host, SOMAXCONN}, thread_{[this](const std::stop_token& stop) { run(stop); }} {}

proxy::~proxy() {
  thread_ = {};
  for (const auto& each : links_)
    for (const int end : each.ends)
      ::close(end);
}

void proxy::fall_silent() {
  const std::scoped_lock lock{mutex_};
  silent_ = true;
  for (auto& each : links_)
    each.carries = false;
}

void proxy::fall_silent_at_handshake() {
  const std::scoped_lock lock{mutex_};
  awaits_handshake_ = true;
}

void proxy::recover() {
  const std::scoped_lock lock{mutex_};
  silent_ = awaits_handshake_ = false;
}

void proxy::stall_after(std::ptrdiff_t bytes, std::chrono::milliseconds time) {
  const std::scoped_lock lock{mutex_};
  bytes_before_stall_ = bytes;
  stall_ = time;
}

void proxy::cut() {
  const std::scoped_lock lock{mutex_};
  for (auto& each : links_) {
    each.carries = false;
    hang_up(each.ends);
  }
}

bool proxy::silent() const {
  const std::scoped_lock lock{mutex_};
  return silent_;
}

void proxy::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock{mutex_};
    std::vector<pollfd> watched;
    for (const auto& each : links_)
      for (const int end : each.ends)
        watched.push_back({each.carries ? end : -1, POLLIN, 0});
    watched.push_back({socket_.descriptor(), POLLIN, 0});
    lock.unlock();
    ::poll(watched.data(), watched.size(), 20);
    lock.lock();

    for (std::size_t index = 0; index + 1 < watched.size(); ++index)
      if (watched[index].revents != 0 && links_[index / 2].carries)
        carry(links_[index / 2], index % 2);
    if (watched.back().revents != 0) {
      const int client = ::accept4(socket_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
      links_.push_back({{client, silent_ ? -1 : connect_to(server::port())}, !silent_});
      const int on = 1;
      for (const int end : links_.back().ends)
        ::setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
  }
}

void proxy::carry(link& over, std::size_t from) {
  constexpr std::string_view client_hello = "\x16\x03\x01";
  std::array<char, 16384> buffer{};
  const auto count = ::read(over.ends.at(from), buffer.data(), buffer.size());
  const std::string_view bytes{buffer.data(), count > 0 ? static_cast<std::size_t>(count) : 0};
  bytes_before_stall_ -= count;
  if (bytes_before_stall_ < 0)
    std::this_thread::sleep_for(std::exchange(stall_, {}));
  if (awaits_handshake_ && from == 0 && bytes.find(client_hello) != std::string_view::npos) {
    silent_ = true;
    over.carries = false;
  } else if (bytes.empty() ||
             ::send(over.ends.at(1 - from), bytes.data(), bytes.size(), MSG_NOSIGNAL) != count) {
    over.carries = false;
    hang_up(over.ends);
  }
}

} // namespace mailroom::test
