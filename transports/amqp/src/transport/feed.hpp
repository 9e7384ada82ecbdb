#pragma once

#include "transport/layout.hpp"
#include "transport/notes.hpp"
#include "transport/window.hpp"

#include <deque>

namespace mailroom::amqp {

/// What one channel has delivered of one queue, and not yet been told the end of. The broker takes
/// all of that back when the channel ends, and so does the end of this object.
class feed {
public:
  /// `number` sets its receipts apart from those of every other feed.
  feed(client& broker, const layout& names, const transports::group_spec& group, std::string queue,
       std::int64_t number);

  channel& line() { return *channel_; }

  /// Each returns false for a receipt that is not, or no longer, good.
  bool settle(const transports::settlement& ending);
  bool renew(const transports::receipt& held, instant now);
  /// Gives back all that came ahead, and stops more from coming.
  void pause();
  /// Tells the broker what the calls above have decided.
  void commit();

  /// Makes messages ready for `hand_out`, and drops those for which `is_finished` says so.
  void prepare(transports::credit wanted, const std::function<bool(const message&)>& is_finished);
  /// Cannot fail, so that nothing is handed out by an exchange that throws.
  std::vector<transports::leased_message> hand_out();

  /// Gives back what has lain too long, ahead or in the listener's hands. True if soon there may
  /// be more such.
  bool tend(bool is_awaited);
  void for_each_held(const std::function<void(const transports::leased_message&)>& visit) const;
  bool is_consuming() const { return window_.size() > 0; }

private:
  enum class stage : char { ahead, held, moving, done, back };

  struct entry {
    transports::leased_message leased; // The receipt's item is the delivery tag.
    instant since;
    stage is = stage::ahead;
    bool needs_watch = false;
    bool is_counted = false;
    std::uint64_t watch_note = 0;
    std::uint64_t trial_note = 0;

    std::uint64_t tag() const { return static_cast<std::uint64_t>(leased.receipt.item); }
  };

  struct move {
    std::int64_t tag;
    duration wait;
  };

  std::deque<entry>::iterator at_or_after(std::int64_t tag);
  std::size_t count_after(std::int64_t tag);
  entry* find_held(const transports::receipt& given);
  void end(entry& over, stage as);
  void move_later(entry& over, duration wait);
  void release(entry& over);
  bool must_keep_consumer();
  void recover();
  void absorb();
  void await_deliveries();
  void consume(std::size_t prefetch);
  void publish_moves();
  void tell_endings();

  client& broker_;
  const layout& names_;
  const std::string queue_;
  const std::int64_t number_;
  const bool temporary_;
  std::unique_ptr<channel> channel_;
  notes notes_;
  window window_;
  std::vector<arrival> arrivals_;
  std::deque<entry> entries_;     // By tag.
  std::int64_t last_tag_ = 0;     // That has arrived.
  std::int64_t last_fetched_ = 0; // Those after it are ahead.
  std::int64_t last_earlier_ = 0; // Those after it came to the present consumer.
  std::int64_t last_ended_ = 0;   // Of those that the broker has yet to be told of.
  std::int64_t last_prepared_ = 0;
  std::int64_t consumers_made_ = 0;
  std::size_t usual_size_ = 1;
  bool gives_back_ = false;
  std::optional<bool> is_auto_delete_; // Empty until it matters.

  std::vector<std::string> due_keys_;
  instant recover_at_{};
  duration recovery_pause_ = std::chrono::seconds{1};

  std::unique_ptr<channel> mover_;
  std::vector<move> moves_;
  std::size_t moves_sent_ = 0;
};

} // namespace mailroom::amqp
