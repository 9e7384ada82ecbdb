#include "messaging/listener_terms.hpp"

#include "messaging/checks.hpp"

#include <mailroom/detail/send_call.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <cmath>

namespace mailroom::detail {
namespace {

// Each worker is a thread.
constexpr int most_workers = 1024;

transports::group_spec group_of(std::string_view destination, const listen_options& options,
                                const settings& from) {
  const checks rules{from};
  if (!options.watch)
    return {.destination = rules.destination(destination),
            .name = rules.group(options.group),
            .unnamed = options.group.empty()};
  if (!options.group.empty())
    throw usage_error{"a listener that sets `watch` belongs to no group; drop one of the two"};
  return {.destination = rules.destination(destination),
          .name = fmt::format("watch-{}", id_source{}.next()),
          .temporary = true};
}

} // namespace

listener_terms::listener_terms(std::string_view destination, const listen_options& options,
                               std::size_t messages_a_call, const settings& from,
                               const transports::capabilities& supported)
    : subscription{std::make_shared<transports::subscription>(transports::subscription{
          group_of(destination, options, from), options.ordered, options.deduplicate.by})},
      concurrency{options.concurrency}, batch_size{messages_a_call}, timeout{options.timeout},
      max_attempts{options.retry.max_attempts.value_or(
          from.integer("mailroom.messaging.retry.max-attempts"))},
      backoff{
          .first = options.retry.backoff.value_or(from.time("mailroom.messaging.retry.backoff")),
          .multiplier =
              options.retry.multiplier.value_or(from.number("mailroom.messaging.retry.multiplier")),
          .most =
              options.retry.max_backoff.value_or(from.time("mailroom.messaging.retry.max-backoff")),
          .jitter = 0},
      is_retried{options.retry.when}, lease{from.time("mailroom.messaging.lease")},
      broker_timeout{from.time("mailroom.messaging.timeout")},
      shutdown_timeout{from.time("mailroom.shutdown.timeout")},
      most_in_flight{
          static_cast<std::size_t>(from.integer("mailroom.messaging.max-in-flight")),
          static_cast<std::size_t>(from.integer("mailroom.messaging.max-in-flight-size"))},
      largest_payload{checks{from}.payload_size()}, json_depth{checks{from}.json_depth()},
      gives_notice{supported.pushes} {
  const auto require = [this](bool holds, std::string_view rule) {
    if (!holds)
      throw usage_error{fmt::format("listener {}: {}", name(), rule)};
  };
  require(concurrency >= 1 && concurrency <= most_workers,
          fmt::format("concurrency must be from 1 to {}, not {}", most_workers, concurrency));
  require(batch_size >= 1 && batch_size <= most_in_flight.messages,
          "batch_size must be from 1 to mailroom.messaging.max-in-flight");
  require(!timeout || (*timeout > duration::zero() && is_sound(*timeout)),
          "timeout must be above zero and within a century; leave it out for none");
  require(max_attempts >= 1, "retry.max_attempts must be at least 1, or mailroom::unlimited");
  require(is_sound(backoff.first) && is_sound(backoff.most),
          "retry.backoff and retry.max_backoff must be from zero to a century");
  require(std::isfinite(backoff.multiplier) && backoff.multiplier >= 1,
          "retry.multiplier must be at least 1");
  require(!options.deduplicate.by || !options.watch,
          "`watch` leaves nothing behind, so it cannot `deduplicate`; name a group");
  require(options.watch || !is_reply_channel(group().destination),
          fmt::format("names that start with '{}' are mailroom's own; choose another",
                      reply_channel_prefix));
  require(supported.ordered || !options.ordered,
          "this back end cannot honour `ordered`; drop the option or use another back end");

  // A first wait that was asked for by name is not cut by a ceiling that was not.
  if (!options.retry.max_backoff)
    backoff.most = std::max(backoff.most, backoff.first);
}

std::string listener_terms::name() const {
  if (is_reply_channel(group().destination))
    return "replies";
  return fmt::format("{}/{}", group().destination, group().temporary ? "watch" : group().name);
}

} // namespace mailroom::detail
