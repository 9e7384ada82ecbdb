#include "client/slot_map.hpp"

#include "client/request.hpp"

#include <boost/crc.hpp>

namespace mailroom::redis {
namespace {

constexpr auto npos = std::string_view::npos;

int slot_of(std::string_view key) {
  const auto open = key.find('{');
  if (const auto close = key.find('}', open); close != npos && close > open + 1)
    key = key.substr(open + 1, close - open - 1);
  return boost::crc<16, 0x1021, 0, 0, false, false>(key.data(), key.size()) % 16384;
}

/// A node that gives no host means the one by which it was reached.
address address_of(std::string_view host, std::int64_t port, const address& from) {
  return {host.empty() || host == "?" ? from.host : std::string{host},
          static_cast<std::uint16_t>(port)};
}

} // namespace

std::vector<address> slot_map::learn(const reply& slots) {
  std::vector<address> members;
  for (const auto& range : slots.items) {
    const auto member = [&](std::size_t index) {
      return address_of(range[index][0].text, range[index][1].number, entrance_);
    };
    from_slot_[static_cast<int>(range[0].number)] = member(2);
    for (std::size_t index = 2; index < range.items.size(); ++index)
      members.push_back(member(index));
  }
  return members;
}

address slot_map::follow(const reply& redirection, const address& from) {
  const auto text = redirection.text.substr(redirection.text.find(' ') + 1);
  const auto space = text.find(' ');
  const auto colon = text.rfind(':');
  auto named = address_of(text.substr(space + 1, colon - space - 1),
                          to_number(text.substr(colon + 1)), from);
  if (redirection.code() == "MOVED") {
    const auto slot = to_number<int>(text);
    if (const auto next = from_slot_.upper_bound(slot); next != from_slot_.begin())
      from_slot_.emplace(slot + 1, std::prev(next)->second);
    from_slot_[slot] = named;
  }
  return named;
}

const address& slot_map::owner_of(std::string_view key) const {
  const auto next = from_slot_.empty() ? from_slot_.end() : from_slot_.upper_bound(slot_of(key));
  return next == from_slot_.begin() ? entrance_ : std::prev(next)->second;
}

} // namespace mailroom::redis
