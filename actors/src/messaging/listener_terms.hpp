#pragma once

#include <mailroom/backoff.hpp>
#include <mailroom/options.hpp>
#include <mailroom/settings.hpp>
#include <mailroom/transport.hpp>

namespace mailroom::detail {

/// A listener's options and the settings that bear on it, checked and complete.
struct listener_terms {
  /// Throws usage_error.
  listener_terms(std::string_view destination, const listen_options& options,
                 std::size_t messages_a_call, const settings& from,
                 const transports::capabilities& supported);

  const transports::group_spec& group() const { return subscription->group; }
  /// Such as `orders.placed/shipping`.
  std::string name() const;

  std::shared_ptr<const transports::subscription> subscription;
  int concurrency;
  std::size_t batch_size;
  std::optional<duration> timeout;

  int max_attempts;
  mailroom::backoff backoff;
  std::function<bool(const std::exception&)> is_retried;

  duration lease;
  duration broker_timeout;
  duration shutdown_timeout;
  transports::credit most_in_flight;
  std::size_t largest_payload;
  std::size_t json_depth;
  bool gives_notice;
};

} // namespace mailroom::detail
