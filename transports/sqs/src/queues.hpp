#pragma once

// Messages on their way into and out of queues and topics.

#include "api.hpp"
#include "cloud/batches.hpp"

namespace mailroom::sqs {

inline constexpr std::size_t largest_message = 1 << 20;

std::size_t body_size(std::string_view payload);

/// For a queue's URL or a topic's ARN. With `may_delay`, the queue hides it until it is due.
entry entry_for(const std::string& target, const outgoing& sent, bool may_delay);
bool fits_topic(const entry& made);

/// The part of the service that knows of no destination or group.
class queue_service : public service {
public:
  queue_service(const url& address, const settings& from) : aws_{address, from} {}

  cloud::gateway& gateway() override { return aws_; }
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
  std::vector<bool> put(const std::string& copies, std::span<const outgoing> sent,
                        instant by) override;
  labels read_labels(const std::string& queue, instant by) override;
  void write_labels(const std::string& queue, const labels& before, const labels& after,
                    instant by) override;

  /// Takes what `entry_for` makes.
  void send(std::span<entry> entries, instant by);
  api& aws() { return aws_; }

private:
  std::vector<bool> in_batches(std::string_view action, std::span<entry> entries, instant by);

  api aws_;
};

} // namespace mailroom::sqs
