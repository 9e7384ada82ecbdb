#include "state/names.hpp"
#include "state/rate.hpp"
#include "state/shared_state.hpp"
#include "state/store_link.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <unordered_map>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

/// The sums that the store last gave, from which counting goes on without it.
class last_words {
public:
  void note(const transports::kv_counter& counter, instant now) {
    if (by_key_.size() >= tidy_at_) {
      std::erase_if(by_key_, [now](const auto& said) { return said.second.second <= now; });
      if (by_key_.size() >= 50'000)
        by_key_.clear();
      tidy_at_ = 2 * by_key_.size() + 16;
    }
    by_key_[hash_(counter.key)] = {counter.used, now + counter.window};
  }

  /// What is still within the window, if the uses were spread evenly over it.
  std::int64_t used(const transports::kv_counter& counter, instant now) const {
    const auto found = by_key_.find(hash_(counter.key));
    if (found == by_key_.end())
      return 0;
    const auto [sum, until] = found->second;
    const double left = std::chrono::duration<double>{until - now} / counter.window;
    return std::llround(std::ceil(static_cast<double>(sum) * std::clamp(left, 0.0, 1.0)));
  }

private:
  std::hash<std::string> hash_;
  std::unordered_map<std::size_t, std::pair<std::int64_t, instant>> by_key_; // With its end.
  std::size_t tidy_at_ = 0;
};

/// What the limiters of one name share in this process.
struct limiter_book {
  std::atomic<std::int64_t> allowed = 0;
  std::atomic<std::int64_t> denied = 0;
  std::atomic<std::int64_t> fallbacks = 0;
  std::atomic<std::int64_t> degraded = 0;

  std::mutex mutex;
  last_words heard;
  transports::kv_table during_outage{100'000};
  /// The counters that the store has called full, for as long as it said.
  transports::kv_table full{10'000};
};

std::optional<rate> rate_if_set(std::string_view owner, std::string_view field,
                                const std::string& text) {
  if (text.empty())
    return std::nullopt;
  return parse_rate(fmt::format("rate limiter {}: {}", owner, field), text);
}

kv_operation about_fullness(kv_action action, const transports::kv_counter& counter) {
  return {action, std::to_string(counter.limit), counter.key, "", counter.wait};
}

} // namespace

class limiter_core {
public:
  limiter_core(shared_state& state, std::string_view kind, const std::string& name,
               const limit_options& options)
      : rates_{rate_if_set(name, "rate", options.rate),
               rate_if_set(name, "tenant_rate", options.tenant_rate),
               rate_if_set(name, "service_rate", options.service_rate)},
        addresses_{state.settings.text("mailroom.limiter.trusted-proxies")}, by_{options.by},
        fallback_{options.fallback}, outage_{options.outage},
        timeout_{limit_timeout(state.settings, options.timeout)}, space_{state.space(kind, name)} {
    if (!rates_[0] && !rates_[1] && !rates_[2])
      throw usage_error{fmt::format("rate limiter {}: rate is empty; write such as 5/1m", name)};
    link_ = state.counts(state.use({"a rate limit", "each replica allows the whole rate", true}));
    book_ = state.one<limiter_book>(space_, [] { return std::make_shared<limiter_book>(); });
    link_->await_first_answer();
  }

  limit_decision check(const caller& who, std::int64_t cost) {
    auto client = key_by(by_, who);
    if (!client && fallback_) {
      client = key_by(*fallback_, who);
      if (client)
        ++book_->fallbacks;
    }
    if (client || !rates_[0])
      return check(client.value_or(""), who.tenant, cost);
    ++book_->denied;
    return {.level = limit_level::unidentified};
  }

  limit_decision check(const std::string& client, std::string_view tenant, std::int64_t cost) {
    levels checked{};
    auto counting = operation(client, tenant, cost, checked);
    if (counting.counters.empty())
      return note({.allowed = true});
    if (!link_->try_run({&counting, 1}, timeout_)) {
      remember(counting);
      return note(decide(counting, checked));
    }

    ++book_->degraded;
    counting = operation(client, tenant, cost, checked);
    if (outage_ == on_outage::deny)
      return note({false, checked[0], counting.counters[0].limit, 0, 1s, true});
    count_alone(counting);
    auto decision = decide(counting, checked);
    decision.degraded = true;
    return note(decision);
  }

  limit_decision check(std::string_view key, std::int64_t cost) {
    if (!rates_[0] && !rates_[2])
      throw usage_error{"this rate limiter has only tenant_rate, which a key does not count "
                        "against; set rate, or check a caller with its tenant"};
    return check("key:" + short_key(key), {}, cost);
  }

  limiter_stats stats() const {
    return {book_->allowed, book_->denied, book_->fallbacks, book_->degraded};
  }

private:
  using levels = std::array<limit_level, 3>; // Of an operation's counters.

  /// A key names its dimension, so that an API key cannot pose as someone's address.
  std::optional<std::string> key_by(limit_by dimension, const caller& who) const {
    if (dimension == limit_by::client_ip) {
      const auto address = addresses_.client_of(who.address, who.forwarded_for);
      return address ? std::optional{"client-ip:" + *address} : std::nullopt;
    }
    const bool by_key = dimension == limit_by::api_key;
    const auto given = by_key ? who.api_key : who.tenant;
    if (given.empty())
      return std::nullopt;
    // An API key is a secret.
    return by_key ? "api-key:" + digest_of(given) : "tenant:" + short_key(given);
  }

  kv_operation operation(const std::string& client, std::string_view tenant, std::int64_t cost,
                         levels& checked) const {
    kv_operation counting{.action = kv_action::count, .space = space_, .amount = cost};
    const auto add = [&](limit_level level, std::string_view key) {
      const auto& allowed = *rates_.at(static_cast<std::size_t>(level));
      if (cost < 0 || cost > allowed.count)
        throw usage_error{fmt::format("a cost of {} can never pass a limit of {}; keep it from 0 "
                                      "to the limit",
                                      cost, allowed.count)};
      checked.at(counting.counters.size()) = level;
      // A counter forgets by its window, so each window has its own.
      counting.counters.push_back(
          {fmt::format("{}:{}", allowed.per.count(), key), allowed.count, allowed.per});
    };
    if (rates_[0])
      add(limit_level::client, client);
    if (rates_[1] && !tenant.empty())
      add(limit_level::tenant, "whole-tenant:" + short_key(tenant));
    if (rates_[2])
      add(limit_level::service, "service");
    return counting;
  }

  void remember(const kv_operation& counted) {
    const auto now = steady_now();
    const std::lock_guard lock{book_->mutex};
    for (const auto& counter : counted.counters) {
      book_->heard.note(counter, now);
      if (counter.wait > 0ms && counted.amount == 1) {
        auto write = about_fullness(kv_action::write, counter);
        book_->full.run(write, wall_now());
      }
    }
  }

  /// One slow answer must not give a client a fresh allowance.
  void count_alone(kv_operation& counting) {
    const std::lock_guard lock{book_->mutex};
    const auto now = wall_now();
    bool is_full = false;
    for (auto& counter : counting.counters) {
      auto look = about_fullness(kv_action::read, counter);
      book_->full.run(look, now);
      if (look.left && counting.amount > 0) {
        counter.used = counter.limit;
        counter.wait = *look.left;
        is_full = true;
      }
    }
    if (is_full)
      return;
    auto rest = counting;
    for (auto& counter : rest.counters)
      counter.limit -= book_->heard.used(counter, steady_now());
    book_->during_outage.run(rest, now);
    counting.applied = rest.applied;
    for (std::size_t index = 0; index < rest.counters.size(); ++index) {
      auto& whole = counting.counters[index];
      whole.used = rest.counters[index].used + whole.limit - rest.counters[index].limit;
      whole.wait = rest.counters[index].wait;
    }
  }

  static limit_decision decide(const kv_operation& counted, const levels& checked) {
    const auto& all = counted.counters;
    const auto tightest = std::ranges::min_element(all, {}, [](const auto& counter) {
      return std::pair{-counter.wait, counter.limit - counter.used};
    });
    return {counted.applied, checked.at(tightest - all.begin()), tightest->limit,
            std::max<std::int64_t>(tightest->limit - tightest->used, 0), tightest->wait};
  }

  limit_decision note(const limit_decision& made) {
    (made.allowed ? book_->allowed : book_->denied).fetch_add(1, std::memory_order_relaxed);
    return made;
  }

  std::array<std::optional<rate>, 3> rates_; // By level.
  client_addresses addresses_;
  limit_by by_;
  std::optional<limit_by> fallback_;
  on_outage outage_;
  duration timeout_;
  std::string space_;
  std::shared_ptr<store_link> link_;
  std::shared_ptr<limiter_book> book_;
};

duration limit_timeout(const settings& from, std::optional<duration> given) {
  if (given && (*given <= duration::zero() || *given > duration{unlimited}))
    throw usage_error{"a limit's timeout must be above zero and within a century"};
  return given ? *given : from.time("mailroom.limiter.timeout");
}

rate_limiter open_limiter(shared_state& state, std::string_view name,
                          const limit_options& options) {
  return rate_limiter{
      std::make_shared<limiter_core>(state, "limit", checked_name("rate limiter", name), options)};
}

std::function<duration(std::size_t)> open_group_limit(shared_state& state, const std::string& group,
                                                      const std::string& rate) {
  // No user waits for this, so it gives a slow store time to keep the count exact.
  const auto core = std::make_shared<limiter_core>(
      state, "listener", "groups",
      limit_options{.rate = rate, .timeout = state.settings.time("mailroom.kv.timeout")});
  return [core, group](std::size_t messages) {
    return core->check(group, {}, static_cast<std::int64_t>(messages)).retry_after;
  };
}

} // namespace mailroom::detail

namespace mailroom {

limit_decision rate_limiter::check(std::string_view key, std::int64_t cost) const {
  return core_->check(key, cost);
}

limit_decision rate_limiter::check(const caller& who, std::int64_t cost) const {
  return core_->check(who, cost);
}

limiter_stats rate_limiter::stats() const {
  return core_->stats();
}

} // namespace mailroom
