#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

struct endpoint {
  std::string host;
  std::optional<std::uint16_t> port;
};

/// The address of a broker or database, with every part decoded.
struct url {
  std::string scheme; // Lower case.
  std::string user;
  std::string password;
  std::vector<endpoint> hosts;
  // After hosts, with its leading slash. For `sqlite:FILE` and `memory:NAME`, as typed.
  std::string path;
  std::map<std::string, std::string, std::less<>> query;
  std::string redacted; // The whole URL with its secrets hidden: the only form to show.
};

/// Takes any scheme. Throws usage_error, whose text never holds a secret.
url parse_url(std::string_view text);

} // namespace mailroom
