#pragma once

// Stored names: never give one another meaning.

#include <mailroom/transport.hpp>

namespace mailroom::sqs {

inline constexpr std::string_view temporary_prefix = "mailroom-tmp-";

inline constexpr std::string_view destination_tag = "mailroom-destination";
inline constexpr std::string_view group_tag = "mailroom-group";
/// On a plain queue that no one else made.
inline constexpr std::string_view made_tag = "mailroom-made";
/// On a plain queue whose topic has been made.
inline constexpr std::string_view topic_tag = "mailroom-topic";
/// On a temporary queue.
inline constexpr std::string_view expiry_tag = "mailroom-expires-at";
inline constexpr std::string_view lock_tag_prefix = "mailroom-lock-";

struct names {
  bool fifo;

  /// The queue that has the destination's own name, if SQS allows that. Its topic has the same.
  std::string plain(const std::string& destination) const;
  std::string of(const transports::group_spec& group) const;
  /// Of an empty queue that exists while some lasting group has a queue of its own.
  std::string flag(const std::string& destination) const;
  /// What the names of a destination's lasting queues start with.
  static std::string stem(const std::string& destination);
};

} // namespace mailroom::sqs
