#pragma once

#include "cloud/gateway.hpp"

#include <functional>

namespace mailroom::cloud {

/// One member of a request that takes several.
struct entry {
  std::string target; // Only those of one target share a request.
  json::value fields;
  std::size_t bytes = 0;
  std::string lane{}; // Those of one lane reach the target in order.
  cloud::trouble trouble = trouble::outage;
  std::string why{};
};

struct batch_rules {
  std::size_t most_entries;
  std::size_t most_bytes;
  bool mixes_lanes = true;
  std::function<call(std::span<entry* const>)> call_for{};
  /// Sets the `trouble` of each entry from a successful reply. Without it, all have succeeded.
  std::function<void(std::span<entry* const>, const json::object&)> read{};
};

/// Sends full batches, as many at once as the lanes allow, and repeats what failed in passing.
/// Each entry's `trouble` is then `none`, `missing` or `invalid`; any other is thrown.
void send_in_batches(gateway& to, std::span<entry> entries, const batch_rules& rules, instant by);

std::vector<bool> taken_of(std::span<const entry> entries);

} // namespace mailroom::cloud
