#pragma once

#include <mailroom/database.hpp>

namespace mailroom::detail {

/// Says what a listener's messages are known by in the inbox.
class inbox_key {
public:
  explicit inbox_key(const transports::subscription& of)
      : header_{of.deduplicate_by.value_or("")}, by_id_{of.group.destination + '/' + of.group.name},
        by_header_{by_id_ + '/' + header_} {}

  /// It points into this object and the message. One that lacks the header is known by its id.
  transports::inbox_change change_for(const message& received, transports::inbox_action action,
                                      std::int64_t holder = 0) const {
    if (const auto value = header_.empty() ? "" : received.header(header_).value_or("");
        !value.empty())
      return {by_header_, value, action, holder};
    return {by_id_, received.id(), action, holder};
  }

private:
  std::string header_;
  std::string by_id_;
  std::string by_header_;
};

} // namespace mailroom::detail
