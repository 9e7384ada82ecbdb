#pragma once

// How a message's id, key and headers stand in AMQP's properties.

#include "client/fields.hpp"

#include <mailroom/envelope.hpp>

#include <list>

namespace mailroom::amqp {

/// Headers that begin so steer a message on the broker. No listener sees them.
inline constexpr std::string_view steering_prefix = "mailroom-amqp-";
/// On the first message in a queue that a sender had to make.
inline constexpr std::string_view first_header = "mailroom-amqp-first";
/// On an empty message that only asks whether any queue is bound.
inline constexpr std::string_view probe_header = "mailroom-amqp-probe";
/// The size of the headers that stand packed at the start of the body, where no frame holds them.
inline constexpr std::string_view prefix_header = "mailroom-amqp-prefix";

/// The broker acts on these, or writes them.
bool is_reserved_header(std::string_view name);

/// The `reply_to` property for a reply channel, which may stand for another client's address.
std::string reply_address(std::string_view destination);

class property_writer {
public:
  /// Good until the next call. Empty if they do not fit in a frame.
  std::string_view write(const record& outgoing, const transports::history& past,
                         std::span<const field> steering = {});

private:
  void add(std::string_view name, std::string_view value);

  amqp_basic_properties_t properties_{};
  std::vector<field> headers_;
  std::string values_;
  std::string reply_to_;
  std::string encoded_;
};

struct arrival {
  transports::leased_message leased;
  std::uint64_t tag = 0;
  bool redelivered = false;
  bool is_first = false;
  bool is_probe = false;
  std::int64_t counted = 0; // Earlier deliveries, which a quorum queue holds against its limit.
  std::string key{};        // The routing key, of one that came by a get.
};

class property_reader {
public:
  explicit property_reader(std::string destination) : envelope_{std::move(destination)} {}

  arrival read(const amqp_basic_properties_t& properties, std::string_view body);

private:
  void show(std::string_view name, std::string_view value);
  std::string_view keep(std::string text) { return texts_.emplace_back(std::move(text)); }

  transports::envelope_reader envelope_;
  std::list<std::string> texts_;
  bool needs_id_ = false;
  std::string identity_; // What tells a message with no id from others, beside its body.
};

} // namespace mailroom::amqp
