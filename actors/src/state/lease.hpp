#pragma once

#include "state/store_link.hpp"

#include <atomic>
#include <stop_token>

namespace mailroom::detail {

class lease_keeper;

/// An entry that is ours for as long as it holds our value, and that is renewed until this ends.
class lease {
public:
  ~lease() { release(); }
  lease(const lease&) = delete;
  lease& operator=(const lease&) = delete;

  std::int64_t number() const { return number_; }
  bool held() const { return steady_now() < terms_->good_until.load(); }
  std::stop_token stop_token() const { return terms_->lost.get_token(); }

  /// Ends the lease by leaving a value in the entry, or none. False if it was no longer ours, or
  /// the store did not answer; the keeper then goes on trying to erase it.
  bool replace(std::optional<std::string> value, duration lifetime,
               std::optional<duration> within = {}) noexcept;
  void release() noexcept { replace(std::nullopt, {}); }

private:
  friend lease_keeper;

  struct terms {
    kv_operation renewal;
    std::atomic<instant> good_until;
    std::stop_source lost;
    // Under the keeper's mutex.
    instant renew_at;
    std::optional<instant> erase_by; // Its holder has gone.
  };

  lease(std::shared_ptr<lease_keeper> keeper, std::shared_ptr<terms> kept, std::int64_t number)
      : keeper_{std::move(keeper)}, terms_{std::move(kept)}, number_{number} {}

  std::shared_ptr<lease_keeper> keeper_; // Until it has ended.
  std::shared_ptr<terms> terms_;
  std::int64_t number_;
};

/// Renews the leases of one store, many to a round trip.
class lease_keeper : public std::enable_shared_from_this<lease_keeper> {
public:
  lease_keeper(std::shared_ptr<store_link> link, std::string owner)
      : link_{std::move(link)}, owner_{std::move(owner)} {}

  void start(supervision_tree& tree, const std::string& parent, const std::string& id);
  /// Tells the holders that are left that nothing renews their leases.
  void close();
  store_link& link() const { return *link_; }

  /// Runs a write, given its space, key, lifetime and what it expects. Null if it was not applied;
  /// the operation then tells what is there. Throws `unavailable`.
  std::unique_ptr<lease> take(kv_operation& write, std::optional<duration> within = {});
  /// Empty unless the value is that of a lease.
  static std::optional<std::string> owner_in(const std::optional<std::string>& value);

private:
  friend lease;
  using kept = std::shared_ptr<lease::terms>;

  void keep(const kept& added, std::optional<instant> erase_by);
  void forget(const kept& ended);
  instant renew();
  instant drop_lapsed();

  const std::shared_ptr<store_link> link_;
  const std::string owner_;
  chore actor_;
  std::mutex mutex_;
  std::set<kept> leases_;
  instant wakes_at_ = instant::max();
};

/// Waits before another look at what someone else holds. False if `stop` fired.
bool pause_between_looks(int looks, instant deadline = instant::max(),
                         const std::stop_token& stop = {});

} // namespace mailroom::detail
