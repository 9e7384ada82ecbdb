#pragma once

#include "cloud/notebook.hpp"
#include "cloud/puller.hpp"

#include <unordered_set>

namespace mailroom::cloud {

/// One listener's share of a group: what has come ahead of its fetches, and what it holds. One
/// thread at a time may use it.
///
/// A service can only hide a message for a time, and count its deliveries. So a retry is a copy
/// that carries its history and its time, and the count then tells of lapses alone. Where a copy
/// would break the order of a key, or cannot be made, the message is hidden in its place, and the
/// notebook has its history.
class feed {
public:
  feed(service& remote, std::shared_ptr<const transports::subscription> wanted,
       const settings& from, std::int64_t number, const std::function<void()>& wake);

  const transports::group_spec& group() const { return wanted_->group; }
  bool needs_place() const { return place_.queues.empty() || polls_.misses_queue(); }
  void use(const placement& place);
  /// Its listener has gone without a word.
  bool is_orphan() const { return wanted_.use_count() == 1; }

  /// All of an exchange that can fail. It can be repeated.
  void prepare(const transports::exchange_request& request, instant by);
  /// The rest of it.
  transports::exchange_reply finish();

  /// Looks after what has come ahead, and says when to do so again.
  std::optional<duration> tend(instant by);

private:
  struct held {
    parcel item;
    note state;
    std::string queue;
    instant hidden_until;
    bool overlong = false;
    instant free_since = steady_now(); // Since when a fetch could have taken it.
    bool wants_copy = false;
    bool copied = false;
    bool lapsed = false;
  };
  using parcels = std::list<held>;

  // feed.cpp
  void take_in(instant by);
  void check_count(const parcel& first) const;
  /// Those of `ahead_` that are first of their key, with `ordered`, and else all.
  std::vector<parcels::iterator> heads();
  std::vector<parcels::iterator> available();
  void poll(transports::credit wanted, instant by);
  void choose(transports::credit wanted, instant by);
  std::optional<duration> next_due() const;

  // feed_settling.cpp
  void settle(const transports::exchange_request& request, instant by);
  void renew(const transports::exchange_request& request, instant by);
  /// Gives them a whole lease, or ends their time if the service will not.
  void extend(const std::vector<held*>& wanted, instant by);
  void drop_lapsed();
  /// Gives back those of `ahead_` that wait long, or that the listener is not coming for.
  void shed(instant by);
  /// Removes the first, and gives the second back to the group for when they are due.
  void part_with(std::vector<held*> finished, const std::vector<held*>& returned, instant by);
  void make_copies(const std::vector<held*>& returned, instant by);
  bool keeps_its_place(const held& one) const;
  held* find(transports::receipt receipt);
  void end_lease(std::int64_t item);

  service& remote_;
  std::shared_ptr<const transports::subscription> wanted_;
  duration lease_;
  seconds hiding_; // The lease, in what the services count.
  transports::credit most_ahead_;
  std::int64_t number_;
  std::function<void()> wake_;
  placement place_;
  puller polls_;
  notebook notes_;

  parcels ahead_;
  std::unordered_map<std::int64_t, held> leased_;
  std::unordered_multiset<std::string> busy_keys_; // Only with `ordered`.
  std::int64_t leases_ = 0;
  std::vector<parcels::iterator> chosen_;
  std::vector<transports::receipt> lost_;
  bool hungry_ = false; // A fetch waits for the waker.
  bool paused_ = false;
  bool warned_ = false;
  bool checked_count_ = false;
};

} // namespace mailroom::cloud
