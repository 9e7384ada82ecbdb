#include "client/reply.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace mailroom::redis {
namespace {

struct known_error {
  std::string_view start;
  bool passes;
  std::string_view way_out;
};

constexpr std::array<known_error, 16> known_errors{{
    {"LOADING ", true, "wait until it has started"},
    {"READONLY ", true, "wait for the failover to end, or name the primary"},
    {"MASTERDOWN ", true, "wait for the failover to end, or name the primary"},
    {"UNBLOCKED ", true, "wait for the failover to end"},
    {"CLUSTERDOWN ", true, "check that every shard has a primary"},
    {"TRYAGAIN ", true, "wait for the slot's migration to end"},
    {"BUSY ", true, "wait for that script to end, or stop it"},
    {"NOREPLICAS ", true, "check its replicas"},
    {"ERR max number of clients", true, "close some, or raise its maxclients"},
    {"NOAUTH ", false, "put a password in the URL, or name a password-file"},
    {"NOPERM ", false, "widen the user's ACL"},
    {"OOM ", false, "let listeners drain it, or raise its maxmemory"},
    {"WRONGTYPE ", false, "rename or delete that key, or use another name or database number"},
    {"MISCONF ", false, "check its disk, and free some space if it is full"},
    {"DAMAGED ", false, "start a listener, which repairs it"},
    {"DENIED ", false, "give it a password"},
}};

known_error look_up(const reply& error) {
  const auto* found = std::ranges::find_if(
      known_errors, [&](const known_error& known) { return error.text.starts_with(known.start); });
  return found != known_errors.end() ? *found
                                     : known_error{{}, false, "check its log and the user's ACL"};
}

} // namespace

std::string_view reply::code() const {
  return failed() ? text.substr(0, text.find(' ')) : std::string_view{};
}

const reply& reply::operator[](std::size_t index) const {
  if (index >= items.size())
    throw needs_repair{"the server's answer has a form that Redis 7 never gives; check that the "
                       "URL names a Redis or Valkey server"};
  return items[index];
}

bool is_passing(const reply& error) {
  return look_up(error).passes;
}

bool is_damage(const reply& error) {
  return error.code() == "WRONGTYPE" || error.code() == "DAMAGED";
}

std::string explain(const reply& error, std::string_view server) {
  // The second would repeat the command's arguments.
  const auto end =
      std::min({error.text.find(" script: "), error.text.find(", with args"), std::size_t{200}});
  return fmt::format("{} answered '{}'; {}", server, error.text.substr(0, end),
                     look_up(error).way_out);
}

const reply& checked(const reply& answer, std::string_view server) {
  if (!answer.failed())
    return answer;
  if (is_passing(answer))
    throw unavailable{explain(answer, server)};
  throw needs_repair{explain(answer, server)};
}

} // namespace mailroom::redis
