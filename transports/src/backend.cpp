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
constexpr std::array<std::pair<std::string_view, std::string_view>, 14> targets{{
    {"memory", "memory"},
    {"sqlite", "sqlite"},
    {"redis", "redis"},
    {"rediss", "redis"},
    {"postgres", "postgres"},
    {"postgresql", "postgres"},
    {"mysql", "mysql"},
    {"mariadb", "mysql"},
    {"amqp", "amqp"},
    {"amqps", "amqp"},
    {"kafka", "kafka"},
    {"kafkas", "kafka"},
    {"sqs", "sqs"},
    {"pubsub", "pubsub"},
}};

[[noreturn]] void refuse(const url& address, std::string_view setting) {
  for (const auto& [scheme, target] : targets)
    if (scheme == address.scheme)
      throw usage_error{fmt::format("this program has no back end for '{}'; add mailroom::{} to "
                                    "its target_link_libraries",
                                    address.redacted, target)};
  std::string choices = "db:";
  for (const auto& [scheme, make] : linked())
    choices += fmt::format(", {}:", scheme);
  throw usage_error{fmt::format("unknown scheme '{}' in '{}'; set {} to one of {}", address.scheme,
                                address.redacted, setting, choices)};
}

} // namespace

void register_scheme(std::string scheme, factory make) {
  linked()[std::move(scheme)] = make;
}

std::unique_ptr<transport> open(const settings& from) {
  return open(from.address("mailroom.messaging.url"), "mailroom.messaging.url", from);
}

std::unique_ptr<transport> open(const url& address, std::string_view setting,
                                const settings& from) {
  const auto found = linked().find(address.scheme);
  if (found == linked().end())
    refuse(address, setting);
  return found->second(address, from);
}

terms::terms(const settings& from)
    : lease{from.time("mailroom.messaging.lease")},
      keep_for{from.time("mailroom.messaging.retention.time")},
      keep_messages{from.integer("mailroom.messaging.retention.max-messages")},
      keep_bytes{from.integer("mailroom.messaging.retention.max-size")} {}

terms terms::of(std::string_view destination) const {
  auto own = *this;
  if (is_reply_channel(destination)) {
    own.keep_for = {};
    own.keep_messages = own.keep_bytes = 0;
  }
  return own;
}

refusal missing_group(std::size_t publication, std::size_t index, const message& refused) {
  return {publication, index,
          fmt::format("'{0}' has no group '{1}'; declare that group, or purge its dead letters",
                      refused.destination(), refused.only_group())};
}

} // namespace mailroom::transports
