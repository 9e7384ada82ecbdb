#include "cloud/service.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::cloud {

using namespace std::chrono_literals;

labels labels_of(const json::object& fields) {
  labels all;
  for (const auto& next : fields)
    all.emplace(next.key(), text_at(fields, next.key()));
  return all;
}

json::object object_of(const labels& all) {
  json::object fields;
  for (const auto& [name, value] : all)
    fields[name] = value;
  return fields;
}

duration upkeep_period(duration lease) {
  return std::clamp<duration>(lease * 5, 10s, 24h);
}

transports::capabilities common_capabilities(bool keeps_order) {
  return {.ordered = keeps_order,
          .priority = false,
          .sequence = keeps_order,
          .total_order = false,
          .late_groups = false,
          .retention = false,
          .fencing = false,
          .exact_status = false,
          .pushes = true};
}

void check_size(const message& sent, std::size_t body, std::size_t most, std::string_view service) {
  if (const auto head = room_for_head(sent); body + head > most)
    throw usage_error{fmt::format(
        "cannot send to '{}': the message is too large for {}, which takes {} bytes: it needs {} "
        "for its payload, and {} for its headers and those of a dead letter; send less, or set "
        "mailroom.messaging.compression",
        sent.destination(), service, most, body, head)};
}

void check_url(const url& address, std::initializer_list<std::string_view> options,
               std::string_view form) {
  if (address.hosts.size() != 1 || address.hosts.front().host.empty() || address.path.size() > 1 ||
      !address.user.empty() || !address.password.empty())
    throw usage_error{fmt::format("'{}' is not of the form {}; credentials come from the "
                                  "environment",
                                  address.redacted, form)};
  for (const auto& [name, value] : address.query)
    if (std::ranges::count(options, name) == 0)
      throw usage_error{fmt::format("'{}' has the unknown option '{}'; it takes {}",
                                    address.redacted, name, fmt::join(options, " and "))};
}

std::string option_of(const url& address, std::string_view name) {
  const auto found = address.query.find(name);
  return found != address.query.end() ? found->second : "";
}

} // namespace mailroom::cloud
