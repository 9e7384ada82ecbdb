#pragma once

// rabbitmq-c's values. Each is a view of what it was made from.

#include <amqp.h>
#include <amqp_framing.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace mailroom::amqp {

inline amqp_bytes_t bytes_of(std::string_view text) {
  return {text.size(), const_cast<char*>(text.data())};
}

inline std::string_view view_of(amqp_bytes_t bytes) {
  return {static_cast<const char*>(bytes.bytes), bytes.len};
}

using field = amqp_table_entry_t;

inline amqp_table_t table_of(std::span<const field> fields) {
  return {static_cast<int>(fields.size()), const_cast<field*>(fields.data())};
}

inline std::span<const field> fields_of(amqp_table_t table) {
  return {table.entries, static_cast<std::size_t>(table.num_entries)};
}

inline field text_field(std::string_view name, std::string_view value) {
  return {bytes_of(name), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes_of(value)}}};
}

inline field number_field(std::string_view name, std::int64_t value) {
  return {bytes_of(name), {AMQP_FIELD_KIND_I64, {.i64 = value}}};
}

/// A limit would drop messages. With none at all, 3.10 returns them to the back of a quorum queue.
inline field no_delivery_limit() {
  return number_field("x-delivery-limit", 1'000'000'000);
}

/// Names, routing keys and most properties.
inline constexpr std::size_t longest_short_text = 255;

/// RabbitMQ's default. All the properties of a message must fit in one frame.
inline constexpr std::size_t usual_frame_size = 128 << 10;

} // namespace mailroom::amqp
