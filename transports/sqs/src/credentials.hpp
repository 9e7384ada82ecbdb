#pragma once

#include "cloud/gateway.hpp"

namespace mailroom::sqs {

struct credentials {
  std::string key_id;
  std::string secret;
  std::string token;
  timestamp expires_at;
  std::string source; // For errors.
};

/// From the first source that has any, in the order of AWS's SDKs. Throws unavailable.
credentials find_credentials(http::client& client, const std::string& region, instant by);

/// Of `sqs`, `sns` or `sts`: the SDKs' override, or else Amazon's own.
std::string endpoint_of(const std::string& service, const std::string& region);

/// The content of the root element. An element of `member`s is an array.
cloud::json::object parse_xml(const std::string& text);

} // namespace mailroom::sqs
