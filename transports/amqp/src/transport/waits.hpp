#pragma once

// Only the head of a queue can expire, so each queue has one time to live: a digit and zeros. A
// message passes through the queue of each digit of its wait, and then goes where it is due.

#include "client/client.hpp"

namespace mailroom::amqp {

/// About three years. RabbitMQ takes no time to live above ten.
inline constexpr duration longest_wait{99'999'999'990};

/// The queue then gets what has waited under this key and no exchange.
void bind_for_waits(client& broker, std::string_view queue, const std::string& key);

/// Hands the queue what fell due under these keys while it was down. It may leave some.
void recover_due(client& broker, const std::string& queue, std::span<const std::string> keys);

/// Publishes a message that reaches `then` after the wait.
void publish_later(client& broker, channel& over, duration wait, const target& then,
                   const record& body, const transports::history& past,
                   std::span<const field> steering = {});

} // namespace mailroom::amqp
