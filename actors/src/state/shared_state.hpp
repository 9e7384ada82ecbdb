#pragma once

#include "state/chore.hpp"
#include "state/scheduler.hpp"

#include <mailroom/limits.hpp>
#include <mailroom/lock.hpp>
#include <mailroom/sessions.hpp>
#include <mailroom/settings.hpp>
#include <mailroom/transport.hpp>

#include <list>
#include <set>

namespace mailroom::detail {

class cache_core;
class event_bus;
class mirror_core;
class push_hub;

enum class kept_in { kv_store, lock_store, session_store };

struct feature {
  std::string_view name;
  std::string_view if_not_shared;
  bool must_be_shared = false; // So it never defaults to a local file beside a remote broker.
  kept_in place = kept_in::kv_store;
};

/// What an app's features have in common: their stores, the actors that serve those, and the check
/// that replicas really share them. Nothing is opened before it is used. Any thread may use it.
class shared_state {
public:
  struct host {
    std::function<supervision_tree&()> tree;
    /// The app's own transport for the URL, if it has one.
    std::function<std::shared_ptr<transports::transport>(const url&, std::string_view setting)>
        open;
    std::function<bool()> in_transaction;
  };

  /// One store.
  struct site {
    std::string id;
    url address;
    std::shared_ptr<transports::transport> store;
  };

  shared_state(const mailroom::settings& from, host owner)
      : settings{from}, host_{std::move(owner)} {}

  const mailroom::settings settings;
  scheduler schedules{*this};

  /// Throws usage_error if the features in use would not be shared by the app's replicas.
  void check();
  /// What that check has warned of so far.
  std::vector<std::string> findings();
  void stop();
  void close();
  const std::string& instance_id();

  // For the features.
  site& use(const feature& used);
  /// `name` is escaped.
  std::string space(std::string_view kind, std::string_view name);
  std::shared_ptr<store_link> entries(site& at) { return link(at, at.id); }
  /// A link of their own, so that no slow write holds up a limit check.
  std::shared_ptr<store_link> counts(site& at) { return link(at, at.id + "-counts"); }
  std::shared_ptr<lease_keeper> leases(site& at);
  std::shared_ptr<push_hub> pushes(site& at);
  void await_first_answers(site& at, const std::string& space);
  chore start_chore(chore_spec spec);
  /// Adds a step to those of one actor, and returns what wakes it.
  std::function<void()> look_after(std::function<instant()> step);
  void at_stop(std::function<void()> action);
  void before_closing(std::function<void()> action);

  /// The app's only object under a key, which `make` gives the first time.
  template <class T, class Make>
  std::shared_ptr<T> one(const std::string& key, Make make) {
    const std::lock_guard lock{mutex_};
    auto& kept = objects_[key];
    if (!kept)
      kept = make();
    return std::static_pointer_cast<T>(kept);
  }

private:
  struct placement {
    std::string id;
    std::string setting;
    url address;
  };

  struct usage {
    feature used;
    std::string setting;
    site* at;
  };

  placement placement_of(kept_in place) const;
  void check(const usage& one);
  std::shared_ptr<store_link> link(site& at, const std::string& id);
  const std::string& sender();
  const std::string& supervisor();

  const host host_;
  std::recursive_mutex mutex_;
  std::list<site> sites_;
  std::map<std::string_view, usage> used_;
  std::map<std::string, std::shared_ptr<void>> objects_;
  std::vector<std::function<void()>> at_stop_;
  std::vector<std::function<void()>> before_closing_;
  std::vector<std::string> findings_;
  std::string instance_id_;
  std::string sender_;
  std::string supervisor_;
  std::optional<std::string> namespace_;
  bool checks_ = false;
  bool has_failed_health_ = false;
};

std::string host_name();

std::shared_ptr<cache_core> open_cache(shared_state& state, std::string_view name);
std::shared_ptr<mirror_core> open_mirror(shared_state& state, std::string_view name);
std::shared_ptr<event_bus> open_events(shared_state& state);
sessions open_sessions(shared_state& state);
revocations open_revocations(shared_state& state, std::string_view name);
rate_limiter open_limiter(shared_state& state, std::string_view name, const limit_options& options);
quota open_quota(shared_state& state, std::string_view name, const quota_options& options);
/// Takes room for so many of a group's messages, or else returns how long to wait for it.
std::function<duration(std::size_t)> open_group_limit(shared_state& state, const std::string& group,
                                                      const std::string& rate);
duration limit_timeout(const settings& from, std::optional<duration> given);

} // namespace mailroom::detail
