#pragma once

#include <mailroom/sql/server_terms.hpp>

#include <map>

namespace mailroom::postgres {

/// Throws usage_error for a URL that libpq could not be given.
transports::server_access check_url(const url& address);

sql::encryption encryption_for(const transports::server_access& access, const endpoint& host);

/// libpq's keywords and values for one host, with secrets read anew.
std::map<std::string, std::string> connection_parameters(const transports::server_access& access,
                                                         const endpoint& host, bool encrypted);

} // namespace mailroom::postgres
