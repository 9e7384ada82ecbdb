#include "transactions/outbox_batch.hpp"

#include "messaging/compression.hpp"

#include <mailroom/codec.hpp>
#include <mailroom/dead_letters.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

header_map headers_of(const transports::outbox_row& row) {
  if (row.headers.empty())
    return {};
  try {
    const auto parsed = codec<std::map<std::string, std::string>>::decode(row.headers);
    return {parsed.begin(), parsed.end()};
  } catch (const error& cause) {
    throw usage_error{
        fmt::format("its headers must be a JSON object of strings: {}", cause.what())};
  }
}

} // namespace

outbox_batch::outbox_batch(const std::string& destination,
                           const std::vector<transports::outbox_row>& rows, const checks& rules)
    : good_{{destination, {}}, {}}, bad_{{dead_letters_of(destination), {}}, {}} {
  message_builder messages{good_.publication.destination};
  message_builder letters{bad_.publication.destination};
  for (const auto& row : rows) {
    if (const auto damage = row.packed ? damage_of(*row.packed) : std::nullopt) {
      auto headers = row.packed->headers();
      headers.emplace(origin_header, destination);
      headers.emplace(error_header, *damage);
      bad_.publication.messages.push_back(letters.build(
          {.id = row.packed->id(), .payload = row.packed->payload(), .headers = &headers}));
      bad_.ids.push_back(row.id);
      continue;
    }
    if (row.packed) {
      good_.publication.messages.push_back(*row.packed);
      good_.ids.push_back(row.id);
      continue;
    }
    send_options options{.key = row.key, .id = row.message_id};
    auto* into = &good_;
    try {
      options.headers = headers_of(row);
      if (options.id.empty())
        throw usage_error{"its message_id is empty; leave the column out for a random one"};
      rules.message(destination, row.payload, options, {});
    } catch (const usage_error& cause) {
      into = &bad_;
      // With this header, whoever reads the letter would try to decompress it.
      if (options.headers.erase(std::string{encoding_header}) > 0 ||
          (options.headers.empty() && !row.headers.empty()))
        options.headers.emplace("mailroom-headers", row.headers);
      options.headers.insert_or_assign(std::string{origin_header}, destination);
      options.headers.insert_or_assign(std::string{error_header},
                                       fmt::format("outbox row {}: {:.900}", row.id, cause.what()));
      if (options.id.empty())
        options.id = fmt::format("outbox-{}", row.id);
    }
    into->publication.messages.push_back((into == &good_ ? messages : letters)
                                             .build({.id = options.id,
                                                     .key = options.key,
                                                     .payload = row.payload,
                                                     .headers = &options.headers}));
    into->ids.push_back(row.id);
  }
}

outbox_batch::result outbox_batch::publish(transports::connection& broker) const {
  std::vector<const transports::publication*> publications;
  std::vector<std::vector<std::int64_t>> ids;
  for (const auto* next : {&good_, &bad_}) {
    if (!next->ids.empty()) {
      publications.push_back(&next->publication);
      ids.push_back(next->ids);
    }
  }

  result outcome;
  std::vector<std::int64_t> refused;
  for (auto& next : broker.publish(publications)) {
    refused.push_back(ids[next.publication][next.message]);
    outcome.refusal = std::move(next.why);
  }
  std::ranges::sort(refused);
  for (const auto& published : ids)
    std::ranges::set_difference(published, refused, std::back_inserter(outcome.sent));
  return outcome;
}

} // namespace mailroom::detail
