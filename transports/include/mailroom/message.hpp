#pragma once

#include <mailroom/record.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

namespace detail {

struct message_block {
  std::string destination;
  std::string bytes;
};

} // namespace detail

/// A payload with its id, key and headers. Copies share the bytes, and keep them alive.
class message : public record {
public:
  const std::string& destination() const { return block_->destination; }

private:
  friend class message_builder;

  message(record view, std::shared_ptr<const detail::message_block> block)
      : record{view}, block_{std::move(block)} {}

  std::shared_ptr<const detail::message_block> block_;
};

/// Packs messages for one destination side by side, so that hundreds share one allocation.
class message_builder {
public:
  explicit message_builder(std::string destination) : destination_{std::move(destination)} {}

  message build(const message_parts& parts);
  message copy(record original);

private:
  std::string& room_for(std::size_t size);

  std::string destination_;
  std::string fields_;
  std::shared_ptr<detail::message_block> block_;
};

inline constexpr std::string_view dead_letter_suffix = ".dlq";

inline std::string dead_letters_of(std::string_view origin) {
  return std::string{origin}.append(dead_letter_suffix);
}

inline bool holds_dead_letters(std::string_view destination) {
  return destination.ends_with(dead_letter_suffix);
}

/// A request names where its reply is to go, and the reply names the request.
inline constexpr std::string_view reply_to_header = "mailroom-reply-to";
inline constexpr std::string_view correlation_header = "mailroom-correlation-id";

/// A reply channel has one temporary group, and lasts only as long as that group: forgetting it, or
/// its lapse, removes the destination whole. A send to one that is gone succeeds and stores
/// nothing. `inspect` does not list them.
inline constexpr std::string_view reply_channel_prefix = "mailroom.reply.";

inline bool is_reply_channel(std::string_view destination) {
  return destination.starts_with(reply_channel_prefix);
}

} // namespace mailroom
