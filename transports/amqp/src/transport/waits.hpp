#pragma once

// Only the head of a queue can expire, so each queue has one time to live: a digit and zeros. A
// message passes through the queue of each digit of its wait, and then goes where it is due.

#include "client/client.hpp"

namespace mailroom::amqp {

/// About three years. RabbitMQ takes no time to live above ten.
inline constexpr duration longest_wait{99'999'999'990};

/// Where messages come out, under the routing key with which they went in. Binding is the caller's.
inline constexpr std::string_view due_exchange = "mailroom.due";

void make_due_exchange(client& broker);

/// Publishes a message that reaches `then` after the wait. An empty exchange stands for
/// `due_exchange`. Returns as channel::publish does.
bool publish_later(client& broker, channel& over, duration wait, const target& then,
                   const record& body, const transports::history& past,
                   std::span<const field> steering = {});

} // namespace mailroom::amqp
