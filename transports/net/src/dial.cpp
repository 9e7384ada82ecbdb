#include <mailroom/net/dial.hpp>

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <future>
#include <thread>

namespace mailroom::net {
namespace {

using namespace std::chrono_literals;

struct resolution {
  int failure = 0;
  std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> first{nullptr, freeaddrinfo};
};

/// Calls `is_over(until)` in short steps. False if the deadline came first.
template <class Wait>
bool wait_in_steps(instant deadline, const std::function<void()>& check, Wait is_over) {
  while (!is_over(check ? std::min(deadline, steady_now() + 10ms) : deadline)) {
    if (check)
      check();
    if (steady_now() >= deadline)
      return false;
  }
  return true;
}

resolution look_up(const std::string& host, std::uint16_t port, int flags) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  resolution found{getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)};
  found.first.reset(first);
  return found;
}

resolution resolve(const std::string& host, std::uint16_t port, const std::string& name,
                   instant deadline, const std::function<void()>& check) {
  if (auto numeric = look_up(host, port, AI_NUMERICHOST); numeric.failure == 0)
    return numeric;
  // Nothing can cancel getaddrinfo, so it runs on a thread that can be left behind.
  std::packaged_task<resolution()> task{[host, port] { return look_up(host, port, 0); }};
  auto pending = task.get_future();
  std::thread{std::move(task)}.detach();
  if (!wait_in_steps(deadline, check, [&](instant until) {
        return pending.wait_until(until) == std::future_status::ready;
      }))
    throw unavailable{fmt::format("the name of {} was not resolved in time; check DNS", name)};
  auto found = pending.get();
  if (found.failure != 0)
    throw unavailable{fmt::format("cannot find {}: {}; check the host in the URL", name,
                                  gai_strerror(found.failure))};
  return found;
}

/// Returns an errno, or zero.
int connect_to(int socket, const addrinfo& peer, instant deadline,
               const std::function<void()>& check) {
  if (::connect(socket, peer.ai_addr, peer.ai_addrlen) == 0)
    return 0;
  if (errno != EINPROGRESS)
    return errno;
  int failure = ETIMEDOUT;
  socklen_t size = sizeof failure;
  if (wait_in_steps(deadline, check, [&](instant until) { return await(socket, POLLOUT, until); }))
    ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &size);
  return failure;
}

} // namespace

std::string host_and_port(const std::string& host, std::uint16_t port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

descriptor dial(const std::string& host, std::uint16_t port, const std::string& name,
                instant deadline, const std::function<void()>& check) {
  const auto found = resolve(host, port, name, deadline, check);
  int left = 0;
  for (const auto* next = found.first.get(); next != nullptr; next = next->ai_next)
    ++left;
  int failure = 0;
  for (const auto* next = found.first.get(); left > 0; next = next->ai_next, --left) {
    const auto share = steady_now() + (deadline - steady_now()) / left;
    descriptor opened{::socket(next->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    failure = opened ? connect_to(opened.get(), *next, share, check) : errno;
    if (failure == 0) {
      const int yes = 1;
      ::setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
      return opened;
    }
  }
  throw unavailable{fmt::format("cannot connect to {}: {}; check that it is up", name,
                                std::generic_category().message(failure))};
}

int milliseconds_until(instant deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 3'600'000));
}

bool await(int socket, short events, instant deadline) {
  pollfd watched{socket, events, 0};
  while (::poll(&watched, 1, milliseconds_until(deadline)) <= 0)
    if (steady_now() >= deadline)
      return false;
  return true;
}

} // namespace mailroom::net
