#include "cloud/wire.hpp"

#include "cloud/text.hpp"

#include <algorithm>

namespace mailroom::cloud {
namespace {

// Pub/Sub also bounds the attributes of a message in all.
constexpr std::size_t most_attribute_bytes = 48 << 10;

bool is_wire_attribute(std::string_view name) {
  return name == packed_attribute || name == prefix_attribute || name == body_attribute ||
         name == shared_attribute;
}

} // namespace

wire_head head_of(const outgoing& sent, const wire_rules& rules) {
  wire_head head;
  const auto key = sent.body.key();
  if (!key.empty() && !sent.loose && rules.takes_lane != nullptr)
    head.lane = key.front() != made_up_lane && rules.takes_lane(key) ? std::string{key}
                                                                     : made_up_lane + digest(key);

  const auto pack = [&](std::string_view name, std::string_view value) {
    transports::pack_header(head.packed, name, value);
  };
  std::size_t bytes = 0;
  const auto add = [&](std::string_view name, std::string_view value) {
    const auto size = name.size() + value.size();
    if (is_wire_attribute(name) || !rules.takes_attribute(name, value) ||
        bytes + size > most_attribute_bytes)
      return pack(name, value);
    bytes += size;
    head.attributes.emplace_back(name, value);
  };
  transports::write_envelope(sent.body, sent.past, {.key = head.lane == key}, add);

  const auto room = rules.most_attributes - (sent.shared ? 1 : 0);
  if (head.attributes.size() + (head.packed.empty() ? 0 : 1) > room) {
    for (const auto& [name, value] : std::span{head.attributes}.subspan(room - 1))
      pack(name, value);
    head.attributes.resize(room - 1);
  }
  if (sent.shared)
    head.attributes.emplace_back(shared_attribute, "1");
  return head;
}

std::size_t room_for_head(const message& sent) {
  // An error, two names, the history, and the attributes' own names and types.
  constexpr std::size_t added_later = 3 << 10;
  const auto packed = sent.packed().size() - sent.payload().size();
  return (packed + added_later) / 3 * 4;
}

parcel read_parcel(transports::envelope_reader& reader, const attributes& head,
                   message_parts native) {
  const auto lane = native.key;
  bool shared = false;
  std::string packed;
  std::string decoded;
  const auto decode = [](std::string_view text, std::string& into) {
    auto bytes = from_base64(text);
    if (bytes)
      into = std::move(*bytes);
    return bytes.has_value();
  };
  // False for any other attribute, and for one of these that makes no sense, which is then shown.
  const auto obey = [&](std::string_view name, std::string_view value) {
    if (name == shared_attribute)
      return shared = true;
    if (name == packed_attribute)
      return decode(value, packed) && transports::unpack_headers(packed, reader);
    if (name == prefix_attribute)
      return transports::take_packed_headers(value, native.payload, reader);
    if (name != body_attribute ||
        !(value == "base64" ? decode(native.payload, decoded)
                            : value == "empty" && native.payload == empty_body))
      return false;
    native.payload = decoded;
    return true;
  };
  for (const auto& [name, value] : head)
    if (!obey(name, value))
      reader.add_header(name, value);
  auto read = reader.finish(native);
  return {std::move(read.body), read.history, shared, std::string{lane}, std::string{native.id}};
}

} // namespace mailroom::cloud
