#pragma once

// What the back ends of database servers have in common.

#include <mailroom/server_access.hpp>
#include <mailroom/sql/database.hpp>

#include <functional>

namespace mailroom::sql {

enum class encryption {
  off,
  if_offered, // Verified, unless the server has no TLS at all.
  required,   // Verified.
};

/// For a URL that does not say: none is needed on this machine, and naming a certificate asks for
/// it.
encryption default_encryption(const transports::server_access& access, std::string_view host);

/// Tries each host of the URL for its share of the time, until `connect` does not throw. With no
/// host it is called once, with an empty one.
void try_each_host(const url& address, instant deadline,
                   const std::function<void(const endpoint&, instant)>& connect);

/// How long the server should let a transaction stand idle. A process that is paused or cut off in
/// the middle of one holds locks that its peers need.
duration idle_transaction_limit(const settings& from);

/// The database that the URL's path names, or empty.
std::string database_name(const url& address);

/// Waits for a socket to be ready for `poll` events. False at the deadline.
bool wait_for_socket(int socket, short events, instant deadline);

} // namespace mailroom::sql
