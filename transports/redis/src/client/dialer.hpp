#pragma once

#include "client/link.hpp"

#include <mailroom/server_access.hpp>

namespace mailroom::redis {

/// What a URL says, and how to open a link that is logged in. Files are read at each opening.
class dialer {
public:
  /// Throws usage_error.
  explicit dialer(const url& location);

  /// The Sentinels, if the URL names a primary for them to find.
  std::vector<address> hosts() const;
  std::optional<std::string> sentinel_primary() const { return access_.option("sentinel"); }
  const std::string& database() const { return database_; }

  std::unique_ptr<link> open(const address& peer, std::vector<std::stop_token> stops,
                             instant deadline) const;
  std::unique_ptr<link> open_sentinel(const address& peer, std::stop_token stop,
                                      instant deadline) const;

private:
  std::optional<net::tls_files> tls() const;

  transports::server_access access_;
  std::string database_;
};

} // namespace mailroom::redis
