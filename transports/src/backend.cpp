#include <mailroom/backend.hpp>

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <array>
#include <map>

namespace mailroom::transports {
namespace {

std::map<std::string, factory>& linked() {
  static std::map<std::string, factory> factories;
  return factories;
}

/// The schemes that have a back end, linked or not, each with its CMake target.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> targets{{
    {"memory", "memory"},
    {"sqlite", "sqlite"},
    {"redis", "redis"},
    {"rediss", "redis"},
    {"postgres", "postgres"},
    {"postgresql", "postgres"},
    {"mysql", "mysql"},
    {"mariadb", "mysql"},
}};

[[noreturn]] void refuse(const url& address) {
  for (const auto& [scheme, target] : targets)
    if (scheme == address.scheme)
      throw usage_error{fmt::format("this program has no back end for '{}'; add mailroom::{} to "
                                    "its target_link_libraries",
                                    address.redacted, target)};
  std::string choices = "db:";
  for (const auto& [scheme, make] : linked())
    choices += fmt::format(", {}:", scheme);
  throw usage_error{
      fmt::format("unknown scheme '{}' in '{}'; set mailroom.messaging.url to one of {}",
                  address.scheme, address.redacted, choices)};
}

} // namespace

void register_scheme(std::string scheme, factory make) {
  linked()[std::move(scheme)] = make;
}

std::unique_ptr<transport> open(const settings& from) {
  const auto address = from.address("mailroom.messaging.url");
  const auto found = linked().find(address.scheme);
  if (found == linked().end())
    refuse(address);
  return found->second(address, from);
}

terms::terms(const settings& from)
    : lease{from.time("mailroom.messaging.lease")},
      keep_for{from.time("mailroom.messaging.retention.time")},
      keep_messages{from.integer("mailroom.messaging.retention.max-messages")},
      keep_bytes{from.integer("mailroom.messaging.retention.max-size")} {}

refusal missing_group(std::size_t publication, std::size_t index, const message& refused) {
  return {publication, index,
          fmt::format("'{0}' has no group '{1}'; declare that group, or purge its dead letters",
                      refused.destination(), refused.only_group())};
}

} // namespace mailroom::transports
