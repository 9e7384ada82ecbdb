#include "client/properties.hpp"

#include <boost/nowide/utf/utf.hpp>
#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace mailroom::amqp {
namespace {

constexpr std::string_view our_app_id = "mailroom";
constexpr std::string_view type_header = "content-type";
constexpr std::string_view encoding_header = "content-encoding";
constexpr std::string_view delivery_count_header = "x-delivery-count";
constexpr std::string_view foreign_reply_prefix = "mailroom.reply.amqp.";

bool is_utf8(std::string_view bytes) {
  namespace utf = boost::nowide::utf;
  for (const char *next = bytes.begin(), *end = bytes.end(); next != end;)
    if (const auto found = utf::utf_traits<char>::decode(next, end);
        found == utf::illegal || found == utf::incomplete)
      return false;
  return true;
}

bool looks_like_json(std::string_view payload) {
  constexpr std::string_view blank = " \t\r\n";
  const auto first = payload.find_first_not_of(blank);
  if (first == std::string_view::npos)
    return false;
  const char last = payload[payload.find_last_not_of(blank)];
  return (payload[first] == '{' && last == '}') || (payload[first] == '[' && last == ']');
}

/// What a destination's name may not hold is spelled `_` and two hex digits.
std::string reply_destination(std::string_view address) {
  if (is_reply_channel(address))
    return std::string{address};
  std::string name{foreign_reply_prefix};
  for (const char byte : address) {
    const bool plain = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                       (byte >= '0' && byte <= '9') || byte == '.' || byte == '-';
    name += plain ? std::string{byte} : fmt::format("_{:02x}", static_cast<unsigned char>(byte));
  }
  return name;
}

std::string text_of(const amqp_field_value_t& item, int depth = 0) {
  // One frame can nest deeper than a stack goes.
  if (depth > 32)
    return "...";
  const auto& value = item.value;
  std::vector<std::string> parts;
  switch (item.kind) {
  case AMQP_FIELD_KIND_UTF8:
  case AMQP_FIELD_KIND_BYTES:
    return std::string{view_of(value.bytes)};
  case AMQP_FIELD_KIND_BOOLEAN:
    return value.boolean != 0 ? "true" : "false";
  case AMQP_FIELD_KIND_I8:
    return std::to_string(value.i8);
  case AMQP_FIELD_KIND_U8:
    return std::to_string(value.u8);
  case AMQP_FIELD_KIND_I16:
    return std::to_string(value.i16);
  case AMQP_FIELD_KIND_U16:
    return std::to_string(value.u16);
  case AMQP_FIELD_KIND_I32:
    return std::to_string(value.i32);
  case AMQP_FIELD_KIND_U32:
    return std::to_string(value.u32);
  case AMQP_FIELD_KIND_I64:
    return std::to_string(value.i64);
  case AMQP_FIELD_KIND_U64:
  case AMQP_FIELD_KIND_TIMESTAMP:
    return std::to_string(value.u64);
  case AMQP_FIELD_KIND_F32:
    return fmt::to_string(value.f32);
  case AMQP_FIELD_KIND_F64:
    return fmt::to_string(value.f64);
  case AMQP_FIELD_KIND_DECIMAL:
    return fmt::format("{:.{}f}",
                       static_cast<std::int32_t>(value.decimal.value) /
                           std::pow(10.0, value.decimal.decimals),
                       int{value.decimal.decimals});
  case AMQP_FIELD_KIND_ARRAY:
    parts.reserve(value.array.num_entries);
    for (int index = 0; index < value.array.num_entries; ++index)
      parts.push_back(text_of(value.array.entries[index], depth + 1));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  case AMQP_FIELD_KIND_TABLE:
    parts.reserve(value.table.num_entries);
    for (const auto& entry : fields_of(value.table))
      parts.push_back(fmt::format("{}={}", view_of(entry.key), text_of(entry.value, depth + 1)));
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
  default:
    return {};
  }
}

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), sum.data());
  return fmt::format("{:02x}", fmt::join(std::span{sum}.first(16), ""));
}

} // namespace

bool is_reserved_header(std::string_view name) {
  return name == "CC" || name == "BCC" || name == "x-death" || name == delivery_count_header ||
         name == "x-acquired-count" || name.starts_with("x-first-death-") ||
         name.starts_with("x-last-death-") || name.starts_with(steering_prefix);
}

std::string reply_address(std::string_view destination) {
  if (!destination.starts_with(foreign_reply_prefix))
    return std::string{destination};
  std::string address;
  for (auto at = foreign_reply_prefix.size(); at < destination.size(); ++at) {
    auto byte = static_cast<unsigned char>(destination[at]);
    if (byte == '_') {
      const auto digits = destination.substr(at + 1, 2);
      std::from_chars(digits.begin(), digits.end(), byte, 16);
      at += 2;
    }
    address += static_cast<char>(byte);
  }
  return address;
}

void property_writer::add(std::string_view name, std::string_view value) {
  // It never grows past what was reserved, so the views stay good. What is cut does not fit anyway.
  const auto start = values_.size();
  values_.append(value.substr(0, usual_frame_size - start));
  value = std::string_view{values_}.substr(start);
  const auto put = [&](amqp_flags_t flag, amqp_bytes_t& place, std::string_view text) {
    if (text.size() > longest_short_text)
      return false;
    properties_._flags |= flag;
    place = bytes_of(text);
    return true;
  };

  // The first two stay headers as well, which tells them from what is guessed from the payload.
  bool has_place = false;
  if (name == type_header) {
    put(AMQP_BASIC_CONTENT_TYPE_FLAG, properties_.content_type, value);
  } else if (name == encoding_header) {
    put(AMQP_BASIC_CONTENT_ENCODING_FLAG, properties_.content_encoding, value);
  } else if (name == correlation_header) {
    has_place = put(AMQP_BASIC_CORRELATION_ID_FLAG, properties_.correlation_id, value);
  } else if (name == reply_to_header) {
    reply_to_ = reply_address(value);
    has_place = put(AMQP_BASIC_REPLY_TO_FLAG, properties_.reply_to, reply_to_) &&
                reply_destination(reply_to_) == value;
  }
  if (!has_place)
    headers_.push_back(text_field(name, value));
}

std::string_view property_writer::write(const record& outgoing, const transports::history& past,
                                        std::span<const field> steering) {
  values_.reserve(usual_frame_size);
  values_.clear();
  headers_.assign(steering.begin(), steering.end());
  const auto id = outgoing.id();
  const bool id_fits = id.size() <= longest_short_text;
  properties_ = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_APP_ID_FLAG,
                 .delivery_mode = AMQP_DELIVERY_PERSISTENT,
                 .priority = static_cast<std::uint8_t>(outgoing.priority()),
                 .message_id = bytes_of(id),
                 .app_id = bytes_of(our_app_id)};
  transports::write_envelope(
      outgoing, past, {.id = id_fits, .priority = true},
      [this](std::string_view name, std::string_view value) { add(name, value); });

  auto& flags = properties_._flags;
  if ((flags & AMQP_BASIC_CONTENT_TYPE_FLAG) == 0) {
    const bool is_json = looks_like_json(outgoing.payload());
    const bool is_text = !is_json && is_utf8(outgoing.payload());
    properties_.content_type = bytes_of(is_json   ? "application/json"
                                        : is_text ? "text/plain"
                                                  : "application/octet-stream");
    if (is_text && (flags & AMQP_BASIC_CONTENT_ENCODING_FLAG) == 0) {
      flags |= AMQP_BASIC_CONTENT_ENCODING_FLAG;
      properties_.content_encoding = bytes_of("UTF-8");
    }
  }
  properties_.headers = table_of(headers_);
  flags |= AMQP_BASIC_CONTENT_TYPE_FLAG | (id_fits ? AMQP_BASIC_MESSAGE_ID_FLAG : 0) |
           (properties_.priority != 0 ? AMQP_BASIC_PRIORITY_FLAG : 0) |
           (headers_.empty() ? 0 : AMQP_BASIC_HEADERS_FLAG);

  auto most = values_.size() + 8 * longest_short_text;
  for (const auto& header : headers_)
    most += header.key.len + 6;
  for (const auto& header : steering)
    most += header.value.value.bytes.len;
  if (most = std::min(most, usual_frame_size); encoded_.size() < most)
    encoded_.resize(most);
  const int size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties_, bytes_of(encoded_));
  return {encoded_.data(), static_cast<std::size_t>(std::max(size, 0))};
}

void property_reader::show(std::string_view name, std::string_view value) {
  envelope_.add_header(name, value);
  if (needs_id_)
    identity_ += fmt::format("{}:{}{}:{}", name.size(), name, value.size(), value);
}

arrival property_reader::read(const amqp_basic_properties_t& properties, std::string_view body) {
  const auto has = [&](amqp_flags_t flag) { return (properties._flags & flag) != 0; };
  auto id = has(AMQP_BASIC_MESSAGE_ID_FLAG) ? view_of(properties.message_id) : "";
  needs_id_ = id.empty();
  identity_.clear();
  texts_.clear();

  // A header of the same name, which comes later, beats each of these.
  if (!has(AMQP_BASIC_APP_ID_FLAG) || view_of(properties.app_id) != our_app_id) {
    if (has(AMQP_BASIC_CONTENT_TYPE_FLAG))
      show(type_header, view_of(properties.content_type));
    if (has(AMQP_BASIC_CONTENT_ENCODING_FLAG))
      show(encoding_header, view_of(properties.content_encoding));
  }
  if (has(AMQP_BASIC_CORRELATION_ID_FLAG))
    show(correlation_header, view_of(properties.correlation_id));
  if (has(AMQP_BASIC_REPLY_TO_FLAG) && properties.reply_to.len > 0)
    show(reply_to_header, keep(reply_destination(view_of(properties.reply_to))));

  bool is_first = false;
  bool is_probe = false;
  std::int64_t counted = 0;
  for (const auto& [key, value] :
       fields_of(has(AMQP_BASIC_HEADERS_FLAG) ? properties.headers : amqp_table_t{})) {
    const auto name = view_of(key);
    if (!is_reserved_header(name)) {
      show(name,
           value.kind == AMQP_FIELD_KIND_UTF8 ? view_of(value.value.bytes) : keep(text_of(value)));
    } else if (name == delivery_count_header) {
      const auto digits = keep(text_of(value));
      std::from_chars(digits.begin(), digits.end(), counted);
    }
    is_first = is_first || name == first_header;
    is_probe = is_probe || (name == probe_header && body.empty());
    if (name == prefix_header && value.kind == AMQP_FIELD_KIND_UTF8)
      transports::take_packed_headers(view_of(value.value.bytes), body, envelope_);
  }

  if (needs_id_)
    id = keep(digest_of(fmt::format("{}{}@{}", digest_of(body), identity_,
                                    has(AMQP_BASIC_TIMESTAMP_FLAG) ? properties.timestamp : 0)));
  const int priority = has(AMQP_BASIC_PRIORITY_FLAG) ? std::min<int>(properties.priority, 9) : 0;
  return {.leased = envelope_.finish({.id = id, .payload = body, .priority = priority}),
          .is_first = is_first,
          .is_probe = is_probe,
          .counted = counted};
}

} // namespace mailroom::amqp
