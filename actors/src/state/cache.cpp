#include "state/lease.hpp"
#include "state/local_copies.hpp"
#include "state/names.hpp"
#include "state/push_hub.hpp"
#include "state/shared_state.hpp"

#include <mailroom/cache.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

// How long a replica that died while loading keeps the others waiting.
constexpr duration load_lease = 5s;
// A push is this and a key, or else empty, for the whole cache.
constexpr std::string_view one_key = "k";

/// Zero is for ever, to the store as to Spring.
duration as_lifetime(duration ttl) {
  return ttl >= duration{unlimited} ? duration::zero() : ttl;
}

duration lifetime_of(const std::string& name, const settings& from) {
  constexpr auto shared = "mailroom.cache.ttl";
  if (name.find('%') != std::string::npos)
    return as_lifetime(from.time(shared));
  const auto own = fmt::format("mailroom.cache.{}.ttl", name);
  const auto alias = fmt::format("cn1.cache.{}.ttl", name);
  const auto seconds = from.find(alias);
  if (!seconds || from.describe(own).origin != shared)
    return as_lifetime(from.time(own));
  try {
    return as_lifetime(parse_duration(*seconds, 1s));
  } catch (const usage_error& failure) {
    throw usage_error{fmt::format("{}: {}", alias, failure.what())};
  }
}

} // namespace

class cache_core {
public:
  cache_core(std::shared_ptr<lease_keeper> keeper, std::string space, duration lifetime,
             const settings& from)
      : copies{static_cast<std::size_t>(from.integer("mailroom.cache.max-local-size"))},
        keeper_{std::move(keeper)}, space_{std::move(space)}, lifetime_{lifetime},
        timeout_{from.time("mailroom.cache.timeout")} {}

  void get(std::string_view key, const byte_cache::reader& read, const byte_cache::loader& load) {
    for (;;) {
      if (const auto copy = copies.find(key); copy && read(*copy))
        return;
      if (load && keeper_->link().is_locked_by_caller()) {
        // What it loads may yet be rolled back, too.
        load();
        return;
      }
      const auto [trip, is_ours] = copies.join_or_begin(key, load != nullptr);
      if (is_ours)
        return travel(key, trip, read, load);
      if (trip->traveller == std::this_thread::get_id())
        throw usage_error{"a cache's loader asked for the key that it is loading; break the cycle"};
      if (const auto& value = trip->result.get(); !value || read(*value))
        return;
    }
  }

  void put(std::string_view key, std::optional<std::string> value, std::optional<duration> ttl) {
    if (ttl && *ttl <= duration::zero())
      throw usage_error{
          "a cached value's ttl must be above zero; leave it out for the cache's own"};
    if (lease_keeper::owner_in(value))
      throw usage_error{"a cached value cannot begin with '!leased ', which marks a load; write it "
                        "as JSON"};
    kv_operation write{.action = kv_action::write,
                       .space = space_,
                       .key = std::string{key},
                       .value = std::move(value),
                       .lifetime = ttl ? as_lifetime(*ttl) : lifetime_,
                       .push = std::string{one_key}.append(key)};
    change(write, [&] { copies.drop(key); });
  }

  void clear() {
    for (kv_operation page; !page.applied;) {
      page = {.action = kv_action::clear, .space = space_, .value = page.found, .push = ""};
      change(page, [this] { copies.reset(); });
    }
  }

  local_copies copies;

private:
  struct fetched {
    std::optional<std::string> value{};
    std::optional<timestamp> expires_at{}; // If the store has it.
  };

  /// A change that failed may have been applied, and this replica does not hear its own pushes.
  void change(kv_operation& operation, const std::function<void()>& drop_copies) {
    const auto failure = keeper_->link().try_run({&operation, 1}, keeper_->link().timeout());
    drop_copies();
    if (failure)
      std::rethrow_exception(failure);
  }

  void travel(std::string_view key, const std::shared_ptr<local_copies::trip>& trip,
              const byte_cache::reader& read, const byte_cache::loader& load) {
    try {
      auto [value, expires_at] = fetch(std::string{key}, read, load);
      const auto shared = value ? std::make_shared<const std::string>(std::move(*value)) : nullptr;
      copies.finish(key, trip, expires_at ? shared : nullptr, expires_at.value_or(timestamp{}));
      trip->promise.set_value(shared);
    } catch (...) {
      copies.finish(key, trip, nullptr, {});
      trip->promise.set_exception(std::current_exception());
      throw;
    }
  }

  /// A load holds a lease on the entry itself. An evict or a put ends that lease, so a value that
  /// was loaded before it is not kept.
  fetched fetch(const std::string& key, const byte_cache::reader& read,
                const byte_cache::loader& load) {
    std::unique_ptr<lease> loading;
    try {
      for (int looks = 1; !loading; ++looks) {
        const auto asked_at = wall_now();
        auto seen = keeper_->link().run({kv_action::read, space_, key}, timeout_);
        const bool is_loading = lease_keeper::owner_in(seen.found).has_value();
        if (seen.found && !is_loading && read(*seen.found))
          return {std::move(seen.found), seen.left ? asked_at + *seen.left : timestamp::max()};
        if (!load)
          return {};
        if (is_loading && seen.left) {
          pause_between_looks(looks);
          continue;
        }
        kv_operation claim{
            .space = space_, .key = key, .lifetime = load_lease, .expected = std::move(seen.found)};
        loading = keeper_->take(claim, timeout_);
      }
    } catch (const unavailable&) {
      if (!load)
        throw;
    }

    fetched loaded{load()};
    const auto ends_at = lifetime_ > duration::zero() ? wall_now() + lifetime_ : timestamp::max();
    if (loading && !lease_keeper::owner_in(loaded.value) &&
        loading->replace(loaded.value, lifetime_, timeout_))
      loaded.expires_at = ends_at;
    return loaded;
  }

  std::shared_ptr<lease_keeper> keeper_;
  std::string space_;
  duration lifetime_;
  duration timeout_;
};

void byte_cache::get(std::string_view key, const reader& read, const loader& load) const {
  core_->get(key, read, load);
}

void byte_cache::put(std::string_view key, std::optional<std::string> value,
                     std::optional<duration> ttl) const {
  core_->put(key, std::move(value), ttl);
}

void byte_cache::clear() const {
  core_->clear();
}

std::shared_ptr<cache_core> open_cache(shared_state& state, std::string_view name) {
  const auto part = checked_name("cache", name);
  const auto space = state.space("cache", part);
  auto& site = state.use({"a cache", "an evict on one replica leaves the others' values stale"});
  auto core = state.one<cache_core>(space, [&] {
    auto made = std::make_shared<cache_core>(state.leases(site), space,
                                             lifetime_of(part, state.settings), state.settings);
    state.pushes(site)->watch(space, {[made](std::string_view push) {
                                        if (push.empty())
                                          made->copies.reset();
                                        else
                                          made->copies.drop(push.substr(one_key.size()));
                                      },
                                      [made](bool hearing) { made->copies.reset(hearing); }});
    return made;
  });
  state.await_first_answers(site, space);
  return core;
}

} // namespace mailroom::detail
