#pragma once

#include <mailroom/transport.hpp>

namespace mailroom::detail {

using stored_messages = std::vector<transports::stored_message>;

/// One that does not decompress is shown with its bytes as stored, and an error that says so.
message as_shown(const message& letter, std::size_t largest_payload);

/// One pass, a page at a time, over the dead letters that were there when it began.
class dead_letter_walk {
public:
  /// Runs work on one connection, and throws what that threw.
  using caller = std::function<void(const std::function<void(transports::connection&)>&)>;

  /// `destination` holds the dead letters of `origin`.
  dead_letter_walk(caller call, std::string origin, std::string destination, std::int64_t from = 0);
  /// Has a queue show again what was browsed and left.
  ~dead_letter_walk();
  dead_letter_walk(const dead_letter_walk&) = delete;
  dead_letter_walk& operator=(const dead_letter_walk&) = delete;

  /// Empty at the end.
  stored_messages next_page();
  // Each takes some of the last page.
  void purge(const stored_messages& letters);
  void replay(stored_messages letters);

  std::size_t removed() const { return removed_; }
  /// Throws if the broker has refused a replay.
  void require_none_left() const;

private:
  caller call_;
  std::string origin_;
  std::string destination_;
  std::int64_t from_;
  std::optional<std::int64_t> end_;
  std::size_t removed_ = 0;
  std::size_t left_ = 0;
  std::string why_left_;
};

} // namespace mailroom::detail
