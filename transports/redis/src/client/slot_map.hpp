#pragma once

#include "client/reply.hpp"
#include "client/socket.hpp"

#include <map>

namespace mailroom::redis {

/// Which node of a cluster serves which key.
class slot_map {
public:
  /// Until it learns better, it sends every key to `entrance`.
  explicit slot_map(address entrance) : entrance_{std::move(entrance)} {}

  /// Takes the entrance's answer to CLUSTER SLOTS, and gives every node that it names.
  std::vector<address> learn(const reply& slots);
  /// Takes a MOVED or an ASK that `from` answered, and gives the node that it names.
  address follow(const reply& redirection, const address& from);

  const address& owner_of(std::string_view key) const;

private:
  address entrance_;
  std::map<int, address> from_slot_; // Each holds until the next.
};

} // namespace mailroom::redis
