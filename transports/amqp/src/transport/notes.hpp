#pragma once

#include "client/client.hpp"

namespace mailroom::amqp {

/// RabbitMQ marks a message as redelivered after a release, a restart and a crash alike. So before
/// such messages run, a note of them goes to a queue beside theirs, and is held unacknowledged
/// until they are settled. A note that anyone finds there was left by a lease that lapsed.
///
/// During an alarm nothing is noted, since listeners must go on for it to end.
class notes {
public:
  /// What to take a message's history for, if the note is found.
  struct line {
    std::uint64_t mark;
    int lapses;
    int deaths;
  };

  /// As it is, and as it is after one more lapse.
  static line standing(const transports::leased_message& noted);
  static line lapsed(const transports::leased_message& noted);

  notes(client& broker, std::string_view queue);

  /// Corrects their histories, and holds a note of them all. Returns as `hold` does.
  std::uint64_t watch(std::span<transports::leased_message* const> redelivered);
  /// Returns the note's number, which is zero if it could not be taken.
  std::uint64_t hold(std::span<const line> lines);
  /// A note is withdrawn when this has been called for each of its lines.
  void drop(std::uint64_t note);
  /// For the next holder to find.
  void leave(std::span<const line> lines);

private:
  channel& reading();
  bool write(std::span<const line> lines, std::string_view id);

  client& broker_;
  std::string queue_;
  std::unique_ptr<channel> reading_;
  std::unique_ptr<channel> writing_;

  struct held_note {
    std::uint64_t tag;
    std::size_t open_lines;
  };
  std::map<std::uint64_t, held_note> held_;
  std::uint64_t last_number_ = 0;
};

} // namespace mailroom::amqp
