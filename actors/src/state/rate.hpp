#pragma once

#include <mailroom/duration.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace mailroom::detail {

struct rate {
  std::int64_t count;
  duration per;
};

/// Reads `5/1m` or `5/m`. Throws usage_error, which begins with `field`.
rate parse_rate(std::string_view field, std::string_view text);

/// Tells which client a request comes from.
class client_addresses {
public:
  /// Takes addresses and CIDR ranges, with commas between. Throws usage_error.
  explicit client_addresses(std::string_view trusted_proxies);

  /// The nearest hop that is not a trusted proxy; for IPv6, its /64 network, since one client
  /// has all of that. Empty if `peer` is not an address.
  std::optional<std::string> client_of(std::string_view peer, std::string_view forwarded_for) const;

private:
  using address = std::array<unsigned char, 16>; // IPv4 is mapped.

  struct range {
    address start;
    int bits;
  };

  static std::optional<address> parse(std::string_view text);
  bool trusts(const address& hop) const;

  std::vector<range> trusted_;
};

} // namespace mailroom::detail
