#include <mailroom/sql/server_terms.hpp>

#include <mailroom/error.hpp>

#include <poll.h>

#include <cerrno>

namespace mailroom::sql {

using namespace std::chrono_literals;

encryption default_encryption(const transports::server_access& access, std::string_view host) {
  if (access.names_certificates())
    return encryption::required;
  return host.empty() || transports::is_loopback(host) ? encryption::off : encryption::if_offered;
}

void try_each_host(const url& address, instant deadline,
                   const std::function<void(const endpoint&, instant)>& connect) {
  const auto hosts = address.hosts.empty() ? std::vector<endpoint>(1) : address.hosts;
  for (auto next = hosts.begin();; ++next) {
    try {
      const auto now = steady_now();
      return connect(*next, now + (deadline - now) / (hosts.end() - next));
    } catch (const needs_repair&) {
      throw;
    } catch (const unavailable&) {
      if (next + 1 == hosts.end())
        throw;
    }
  }
}

duration idle_transaction_limit(const settings& from) {
  return std::clamp<duration>(
      std::min(from.time("mailroom.messaging.timeout"), from.time("mailroom.messaging.lease")) / 2,
      1s, 60s);
}

std::string database_name(const url& address) {
  return address.path.starts_with('/') ? address.path.substr(1) : address.path;
}

bool wait_for_socket(int socket, short events, instant deadline) {
  pollfd watched{socket, events, 0};
  for (;;) {
    const auto left =
        std::clamp<duration>(std::chrono::ceil<duration>(deadline - steady_now()), 0ms, 1h);
    const int ready = ::poll(&watched, 1, static_cast<int>(left.count()));
    if (ready > 0 || (ready < 0 && errno != EINTR))
      return true;
    if (steady_now() >= deadline)
      return false;
  }
}

} // namespace mailroom::sql
