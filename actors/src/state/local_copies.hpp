#pragma once

#include <mailroom/clock.hpp>

#include <array>
#include <atomic>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>

namespace mailroom::detail {

/// A cache's values in this process, the least recently used going first, and the fetches that are
/// under way for them. It is split so that threads seldom meet.
class local_copies {
public:
  using bytes = std::shared_ptr<const std::string>;

  /// One thread's trip for a key, on which others wait.
  struct trip {
    std::thread::id traveller = std::this_thread::get_id();
    std::promise<bytes> promise;
    std::shared_future<bytes> result = promise.get_future().share();
    bool loads = false;
  };

  explicit local_copies(std::size_t most_bytes) : shard_bytes_{most_bytes / shard_count} {}

  bytes find(std::string_view key);
  /// The trip to wait for, or else a new one, which the caller makes and must `finish`.
  std::pair<std::shared_ptr<trip>, bool> join_or_begin(std::string_view key, bool loads);
  /// Keeps the value, if any, unless the key was dropped during the trip.
  void finish(std::string_view key, const std::shared_ptr<trip>& made, const bytes& value,
              timestamp expires_at);

  void drop(std::string_view key);
  /// Drops all. While it is not hearing pushes, it keeps nothing.
  void reset(std::optional<bool> hearing = {});

private:
  static constexpr std::size_t shard_count = 16;

  struct copy {
    std::string key;
    bytes value;
    timestamp expires_at;

    std::size_t size() const;
  };

  struct alignas(64) shard {
    void erase(std::string_view key);

    std::mutex mutex;
    std::list<copy> by_use;
    std::unordered_map<std::string_view, std::list<copy>::iterator> by_key;
    std::unordered_map<std::string, std::shared_ptr<trip>> trips;
    std::size_t size = 0;
    bool hearing = false;
  };

  shard& shard_of(std::string_view key) {
    return shards_[(std::hash<std::string_view>{}(key) >> 32) % shard_count];
  }

  std::size_t shard_bytes_;
  std::array<shard, shard_count> shards_;
};

} // namespace mailroom::detail
