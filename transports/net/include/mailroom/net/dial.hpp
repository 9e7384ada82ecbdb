#pragma once

// Opening a TCP connection within a deadline. `name` is for errors: "Redis at HOST:PORT".

#include <mailroom/clock.hpp>
#include <mailroom/descriptor.hpp>

#include <cstdint>
#include <functional>
#include <string>

namespace mailroom::net {

/// HOST:PORT, with an IPv6 address in brackets.
std::string host_and_port(const std::string& host, std::uint16_t port);

/// A socket that never blocks, to the first of the host's addresses that answers. `check`, if
/// given, is called every few milliseconds, and may throw. Throws unavailable.
descriptor dial(const std::string& host, std::uint16_t port, const std::string& name,
                instant deadline, const std::function<void()>& check = {});

/// For poll(2).
int milliseconds_until(instant deadline);
/// False if the deadline came first.
bool await(int socket, short events, instant deadline);

} // namespace mailroom::net
