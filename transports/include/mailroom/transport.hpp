#pragma once

// The contract between a back end and the rest of mailroom.

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/message.hpp>
#include <mailroom/status.hpp>

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::transports {

/// An option that needs a missing capability is refused by name. The conformance suite runs the
/// tests of those that are there.
struct capabilities {
  bool durable = true; // Messages outlive the process, and other processes share them.
  bool ordered = true;
  bool delay = true;
  bool priority = true;
  bool sequence = true;     // Messages of one key are first delivered in the order of their sends.
  bool total_order = true;  // So are all the messages of a destination.
  bool late_groups = true;  // A group or a watcher can start before messages that others finished.
  bool retention = true;    // `retention.*` says how long those stay, and `browse` shows them.
  bool timed_leases = true; // A lease is a time that is not renewed, and not a link that ends.
  bool fencing = true;      // A holder that lost its lease cannot disturb the new one.
  bool free_release = true; // A release, and a retry at no cost, leave the history as it was.
  bool free_keys = true;    // With `ordered`, a waiting key holds up no other.
  bool free_sharing = true; // Any listener of a group can take any message: none is bound to one.
  bool exact_status = true; // `inspect` tells ready from in flight and waiting, at once.
  bool pushes = false;      // Messages come ahead of fetches, so it is to be given each `notice`.
};

struct group_spec {
  std::string destination;
  std::string name;
  /// Where a new group starts: at the first message kept that was stored at or after this time.
  timestamp from = timestamp::min();
  /// Hidden from inspect(), no reason to count a message as read, and forgotten unless it is
  /// declared again within each lease.
  bool temporary = false;
  /// The user named no group, so a broker with plain queues gives it the destination's own.
  bool unnamed = false;
};

struct publication {
  std::string destination;
  std::vector<message> messages;
};

struct refusal {
  std::size_t publication;
  std::size_t message;
  std::string why;
};

/// Names one delivery of one message. It is void once the lease has passed to another holder, and
/// it is good on any connection of its transport.
struct receipt {
  std::int64_t lease = 0;
  std::int64_t item = 0;

  friend auto operator<=>(const receipt&, const receipt&) = default;
};

/// What a group remembers of a message's earlier deliveries.
struct history {
  int attempt = 1;
  int lapses = 0; // Leases that ran out. The back end counts these.
  int deaths = 0; // Trials that never ended.
};

/// From this many lapses a message may be put on trial, so it is given a lease of its own.
inline constexpr int suspect_lapses = 2;

struct leased_message {
  message body;
  transports::receipt receipt;
  transports::history history;
};

enum class outcome {
  done,
  expired, // As done, and counted.
  retry,   // Comes back after `wait`.
  release, // Comes back at once, in its old place.
  trial,   // Stays leased; only `deaths` is recorded.
};

struct settlement {
  transports::receipt receipt;
  transports::outcome outcome = outcome::done;
  int attempt = 1; // To remember, as is `deaths`.
  int deaths = 0;
  duration wait{};
  bool dead = false; // With `done`: it was not handled, but has gone to the dead letters.
};

/// A fetch gives at least one message, whatever its size.
struct credit {
  std::size_t messages = 0;
  std::size_t bytes = 0;
};

struct subscription {
  group_spec group;
  bool ordered = false; // Lease only each key's oldest unfinished message.
  /// For the inbox, above the back end: the header to deduplicate by, or empty for the id.
  std::optional<std::string> deduplicate_by{};
};

enum class notice {
  none,
  pause, // It wants nothing until its next fetch, so what came ahead goes back to the group.
  leave, // It has ended.
};

/// Applied in this order: settle, renew, notice, fetch.
struct exchange_request {
  std::shared_ptr<const transports::subscription> subscription;
  std::vector<settlement> settle{};
  std::vector<receipt> renew{};
  credit fetch{};
  transports::notice notice = notice::none;
};

struct exchange_reply {
  std::vector<leased_message> messages;
  std::vector<receipt> lost;        // Renewals and trials whose lease has passed on.
  bool more = false;                // An empty fetch is worth repeating at once.
  std::optional<duration> next_due; // Of the messages that this exchange set waiting.
  std::int64_t duplicates = 0;      // That the inbox acknowledged in place of a listener.
  bool drained = false;             // It left nothing, and the waker will hear of what comes.
  duration round_trip{};            // Of a fetch, where that is long enough to plan for.
};

struct upkeep {
  std::optional<duration> next_due;   // Zero if there is more to do now.
  std::vector<std::string> with_work; // Destinations worth a fetch, in case a wake-up was lost.
};

struct stored_message {
  std::int64_t position;
  message body;
};

struct page {
  std::vector<stored_message> messages; // Empty at the end.
  std::int64_t end = 0;                 // The position that the next message sent will get.
};

/// One link to a broker or database, used by one thread. A call returns once its effect is
/// durable. After any throw the link is discarded; `unavailable` means try again.
class link_base {
public:
  virtual ~link_base() = default;

  /// Bounds the calls that follow.
  virtual void set_deadline(instant deadline) = 0;
};

/// What senders need of a link.
class publisher : public virtual link_base {
public:
  /// Stores, in order, every message that it does not refuse.
  virtual std::vector<refusal> publish(std::span<const publication* const> batch) = 0;
};

/// What listeners need of a link.
class consumer : public virtual link_base {
public:
  /// Leaves a group that exists where it is.
  virtual void declare(std::span<const group_spec> groups) = 0;

  /// Gives a reply for each request, and declares a group that is missing. After an empty fetch,
  /// the waker hears when that destination is worth another.
  virtual std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) = 0;

  /// A bounded step of what time brings about: returns due messages and lapsed leases to their
  /// groups, and drops what retention no longer keeps.
  virtual upkeep maintain() = 0;
};

class connection : public publisher, public consumer {
public:
  /// False if there was no such group.
  virtual bool forget(std::string_view destination, std::string_view group) = 0;

  /// Some of the messages kept, in order, from a position on. A queue can show a message only by
  /// hiding it from others, so its positions are good from a browse at 0 until end_browse.
  virtual page browse(std::string_view destination, std::int64_t from) = 0;
  virtual void end_browse(std::string_view /*destination*/) {}
  /// Takes positions in rising order.
  virtual void remove(std::string_view destination, std::span<const std::int64_t> positions) = 0;

  /// One destination, or with no name all in order of name, dead-letter ones too. `dead` is left
  /// empty.
  virtual std::vector<destination_status> inspect(std::string_view only) = 0;
};

/// Called from any thread. It must not block. An empty name says that leases may have been lost,
/// so every listener renews at once.
using waker = std::function<void(const std::string& destination)>;

class database;
class kv_store;

/// What one URL names. It outlives its connections, and any thread may use it.
class transport {
public:
  virtual ~transport() = default;

  virtual transports::capabilities capabilities() const = 0;
  /// Each throws usage_error for what the broker could never take, or leave room to dead-letter.
  /// They connect to nothing.
  virtual void check_send(const message& /*outgoing*/) const {}
  virtual void check_listen(const subscription& /*wanted*/) const {}
  /// Null unless it is an SQL database. The pointer is good as long as the transport is.
  virtual transports::database* database() { return nullptr; }
  /// Null unless it can keep the state that replicas share. Likewise.
  virtual kv_store* kv() { return nullptr; }
  /// The script that sets up an empty database, for a back end that has tables.
  virtual std::string schema_script() const { return {}; }
  /// Throws needs_repair for a server that refuses us, or that would lose messages.
  virtual std::unique_ptr<connection> connect(instant deadline, waker wake) = 0;
};

} // namespace mailroom::transports
