#pragma once

// Messages on their way into topics and out of subscriptions.

#include "api.hpp"
#include "cloud/batches.hpp"

namespace mailroom::pubsub {

/// Of a request, in which a payload is in base64.
inline constexpr std::size_t largest_request = 10'000'000;
/// The least that Pub/Sub allows. A listener then asks for its lease.
inline constexpr seconds first_deadline{10};

entry entry_for(const std::string& topic, const cloud::outgoing& sent);

/// The part of the service that knows of no destination or group.
class subscription_service : public service {
public:
  subscription_service(const url& address, const settings& from) : google_{address, from} {}

  cloud::gateway& gateway() override { return google_; }
  service_limits limits() const override;

  cloud::poll poll(const std::string& queue, std::size_t most, patience waits,
                   seconds hide_for) const override;
  std::vector<parcel> parcels_in(const json::object& reply,
                                 const std::string& destination) const override;
  std::vector<parcel> gather(const std::string& queue, const std::string& destination,
                             instant by) override;
  void remove(const std::string& queue, std::span<const std::string> handles, instant by) override;
  std::vector<bool> hide(const std::string& queue, std::span<const hiding> wanted,
                         instant by) override;
  std::vector<bool> put(const std::string& copies, std::span<const cloud::outgoing> sent,
                        instant by) override;
  labels read_labels(const std::string& queue, instant by) override;
  void write_labels(const std::string& queue, const labels& before, const labels& after,
                    instant by) override;

  /// Takes what `entry_for` makes.
  void send(std::span<entry> entries, instant by);
  api& google() { return google_; }

private:
  /// An entry's target is the deadline to set, or empty to acknowledge.
  std::vector<bool> settle(const std::string& queue, std::span<entry> entries, instant by);

  api google_;
};

} // namespace mailroom::pubsub
