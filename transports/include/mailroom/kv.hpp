#pragma once

// The contract of the store that replicas share: five atomic operations, and pushes.

#include <mailroom/transport.hpp>

#include <map>
#include <set>

namespace mailroom::transports {

/// The largest limit or amount, so that sums stay exact in a double.
inline constexpr std::int64_t most_counted = 1'000'000'000'000'000;

/// A sum of what was added within the window. It forgets an amount up to 1/64 of the window late,
/// and never early, so its size and cost are bounded whatever the limit.
struct kv_counter {
  std::string key;
  std::int64_t limit = 0;
  duration window{};
  std::int64_t used = 0; // Filled in: the sum afterwards.
  duration wait{};       // Filled in: how long until the amount fits.
};

enum class kv_action {
  none,
  read,  // With a lifetime, an entry that is there gets it.
  write, // Sets the value, or with none erases it.
  count, // Adds the amount to all the counters or to none. One that is not positive always fits.
  clear, // Erases a part of the space. Repeat it, with `found` as its value, until it is `applied`.
  push,
};

/// The key of a space's own counter, for `numbered` writes.
inline constexpr std::string_view numbering_key = "#";

struct kv_operation {
  kv_action action = kv_action::none;
  /// Letters, digits and `._-:/%`. It holds the keys, and is the channel of their pushes.
  std::string space{};
  std::string key{}; // Any bytes.
  std::optional<std::string> value{};
  duration lifetime{};      // Zero is for ever.
  bool conditional = false; // Write only if the entry is `expected`, or missing as that is.
  std::optional<std::string> expected{};
  bool numbered = false; // A write that is applied gets a `number`.
  bool durable = false;  // A failover must not undo it.
  /// Goes to the space's listeners if the operation is applied, and not before it is.
  std::optional<std::string> push{};
  std::vector<kv_counter> counters{};
  std::int64_t amount = 0;

  // Filled in.
  bool applied = false;
  std::optional<std::string> found{}; // By a read, or by a write that was not applied.
  std::optional<duration> left{};     // Of the life of what was found, if it has an end.
  timestamp now{};                    // Of a write, on the store's clock.
  std::int64_t number = 0; // Above all earlier ones of the space, and at least `now` in µs.
};

class kv_link : public link_base {
public:
  /// Each operation is atomic. They may run in any order.
  virtual void run(std::span<kv_operation> batch) = 0;
  /// Tests the link, and drops some of what has expired. True if more remains.
  virtual bool tidy() = 0;
};

/// Called from one thread at a time. None may block, or use the store.
struct push_handlers {
  std::function<void(std::string_view space, std::string_view payload)> heard;
  /// From now until `lost`, none of the space's pushes is missed.
  std::function<void(std::string_view space)> began;
  std::function<void()> lost;
};

/// It reconnects by itself. No handler runs once it is destroyed.
class push_listener {
public:
  virtual ~push_listener() = default;

  /// Any thread may call them, in turn for a space.
  virtual void add(const std::string& space) = 0;
  virtual void remove(const std::string& space) = 0;
};

class kv_store {
public:
  virtual std::unique_ptr<kv_link> open_kv(instant deadline) = 0;
  virtual std::unique_ptr<push_listener> listen_to_pushes(push_handlers handlers) = 0;

protected:
  ~kv_store() = default;
};

// For stores that run the operations in this process.

struct kv_entry {
  std::optional<std::string> value{};
  timestamp expires_at = timestamp::max();
  bool changed = false;
};

/// The name that an entry has among those of all spaces. With no key, how those of one begin.
std::string full_key(std::string_view space, std::string_view key = {});
/// The keys that an operation may touch.
std::vector<std::string_view> keys_of(const kv_operation& operation);

/// Runs anything but `clear`, less its push. References from `entry_at` must stay good.
void apply(kv_operation& operation, timestamp now,
           const std::function<kv_entry&(std::string_view key)>& entry_at);

/// Entries in memory, for one thread at a time.
class kv_table {
public:
  /// Beyond this many entries, those that would expire first are dropped.
  explicit kv_table(std::size_t most = SIZE_MAX) : most_{most} {}

  /// Runs any operation, less its push.
  void run(kv_operation& operation, timestamp now);
  /// True if more remain.
  bool drop_expired(timestamp now, std::size_t most_dropped);

private:
  using entry_map = std::map<std::string, kv_entry, std::less<>>;

  entry_map::iterator erase(entry_map::iterator entry);

  std::size_t most_;
  entry_map entries_;
  std::set<std::pair<timestamp, std::string_view>> by_expiry_;
};

} // namespace mailroom::transports
