#include <mailroom/message.hpp>

#include <algorithm>
#include <array>

namespace mailroom {

// One message that lingers keeps its whole block alive, so blocks stay small.
constexpr std::size_t full_block = 64 * 1024;

std::string& message_builder::room_for(std::size_t size) {
  if (!block_ || block_->bytes.capacity() - block_->bytes.size() < size) {
    const auto grown = block_ ? std::min(block_->bytes.capacity() * 8, full_block) : 0;
    block_ = std::make_shared<detail::message_block>();
    block_->destination = destination_;
    block_->bytes.reserve(size > grown / 2 ? size : grown);
  }
  return block_->bytes;
}

message message_builder::build(const message_parts& parts) {
  fields_.assign(record::prefix, '\0');
  record::pack_fields(fields_, parts);
  const std::array sizes{static_cast<std::uint32_t>(fields_.size() - record::prefix),
                         static_cast<std::uint32_t>(parts.payload.size())};
  std::memcpy(fields_.data(), sizes.data(), record::prefix);

  auto& bytes = room_for(fields_.size() + parts.payload.size());
  const record built{bytes.data() + bytes.size()};
  bytes.append(fields_).append(parts.payload);
  return {built, block_};
}

message message_builder::copy(record original) {
  auto& bytes = room_for(original.packed().size());
  const record built{bytes.data() + bytes.size()};
  bytes.append(original.packed());
  return {built, block_};
}

} // namespace mailroom
