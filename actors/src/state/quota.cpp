#include "state/names.hpp"
#include "state/shared_state.hpp"
#include "state/store_link.hpp"
#include "state/zone.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <unordered_map>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;
using transports::most_counted;

constexpr std::size_t most_remembered = 100'000;

/// What this process knows of one quota's counters, and what it still has to tell the store.
class quota_book : public std::enable_shared_from_this<quota_book> {
public:
  quota_book(std::shared_ptr<store_link> link, std::string space, duration kept_for)
      : link_{std::move(link)}, space_{std::move(space)}, kept_for_{kept_for} {}

  struct outcome {
    bool granted;
    std::int64_t used;
    bool degraded;
  };

  outcome take(const std::string& counter, std::int64_t amount, std::int64_t limit,
               on_outage policy, duration within) {
    const auto owed = owed_by(counter);
    auto counting = operation(counter, amount, limit - owed);
    const auto failure = link_->try_run({&counting, 1}, within, late_handler());
    const std::lock_guard lock{mutex_};
    if (!failure) {
      remember(counting);
      return {counting.applied, counting.counters[0].used + owed, false};
    }
    const auto used = figure(known_, counter) + figure(owed_, counter);
    const bool has_room = owed_.size() < most_remembered || owed_.contains(counter);
    if (policy == on_outage::deny || !has_room || used + amount > limit)
      return {false, used, true};
    owe(counter, amount);
    return {true, used + amount, true};
  }

  /// Never refused.
  void adjust(const std::string& counter, std::int64_t amount, duration within) {
    auto counting = operation(counter, amount, 2 * most_counted);
    // A refund must not reach the store before what it takes back.
    const bool stored = owed_by(counter) == 0 && !link_->is_locked_by_caller() &&
                        !link_->try_run({&counting, 1}, within, late_handler());
    const std::lock_guard lock{mutex_};
    stored ? remember(counting) : owe(counter, amount);
  }

  /// Tells the store some of what it is owed. Returns when to go on.
  instant merge() {
    const std::lock_guard alone{merging_};
    std::vector<kv_operation> counts;
    std::unique_lock lock{mutex_};
    for (auto next = owed_.begin(); next != owed_.end() && counts.size() < 512; ++next)
      counts.push_back(operation(next->first, next->second, 2 * most_counted));
    lock.unlock();
    if (counts.empty())
      return instant::max();
    if (link_->try_run(counts, link_->timeout(), late_handler()))
      return steady_now() + 100ms;
    lock.lock();
    for (const auto& counted : counts) {
      remember(counted);
      owe(counted.counters[0].key, -counted.amount);
    }
    return steady_now();
  }

  void merge_for_the_last_time() {
    while (merge() <= steady_now()) {
    }
    const std::lock_guard lock{mutex_};
    if (!owed_.empty())
      log::warn(fmt::format("the store is away, so what {} counted alone for {} keys is lost",
                            space_, owed_.size()));
  }

  std::function<void()> wake_merger;

private:
  using figures = std::unordered_map<std::string, std::int64_t>;

  static std::int64_t figure(const figures& all, const std::string& counter) {
    const auto found = all.find(counter);
    return found == all.end() ? 0 : found->second;
  }

  kv_operation operation(const std::string& counter, std::int64_t amount,
                         std::int64_t limit) const {
    return {.action = kv_action::count,
            .space = space_,
            .counters = {{counter, limit, kept_for_}},
            .amount = amount};
  }

  /// Its caller went on as if it had not been counted.
  store_link::late_handler late_handler() {
    return [self = shared_from_this()](const kv_operation& counted) {
      const std::lock_guard lock{self->mutex_};
      self->remember(counted);
      if (counted.applied)
        self->owe(counted.counters[0].key, -counted.amount);
    };
  }

  std::int64_t owed_by(const std::string& counter) {
    const std::lock_guard lock{mutex_};
    return figure(owed_, counter);
  }

  void remember(const kv_operation& counted) {
    if (known_.size() >= most_remembered)
      known_.clear();
    known_[counted.counters[0].key] = counted.counters[0].used;
  }

  void owe(const std::string& counter, std::int64_t amount) {
    const bool was_settled = owed_.empty();
    const auto sum = owed_[counter] += amount;
    if (sum == 0)
      owed_.erase(counter);
    else if (was_settled)
      wake_merger();
  }

  const std::shared_ptr<store_link> link_;
  const std::string space_;
  const duration kept_for_;
  std::mutex merging_;
  std::mutex mutex_;
  figures known_; // The store's last word, from which counting goes on in an outage.
  figures owed_;
};

void require_sound(std::int64_t amount) {
  if (amount < 0 || amount > most_counted)
    throw usage_error{fmt::format("a quota's amount must be from 0 to 10^15, not {}", amount)};
}

} // namespace

class quota_core : public std::enable_shared_from_this<quota_core> {
public:
  quota_core(shared_state& state, const std::string& name, const quota_options& options)
      : options_{options}, zone_{load_zone(options.zone)},
        timeout_{limit_timeout(state.settings, options.timeout)} {
    if (options.limit < 1 || options.limit > most_counted)
      throw usage_error{fmt::format("quota {}: limit must be from 1 to 10^15", name)};
    const bool daily = options.per == quota_period::day;
    const auto space = state.space(daily ? "daily-quota" : "monthly-quota", name);
    const auto link =
        state.counts(state.use({"a quota", "each replica grants the whole quota", true}));
    book_ = state.one<quota_book>(space, [&] {
      // A counter is named after its period, and its window outlasts that.
      auto made = std::make_shared<quota_book>(link, space, daily ? 48h : 33 * 24h);
      made->wake_merger = state.look_after([made] { return made->merge(); });
      state.before_closing([made] { made->merge_for_the_last_time(); });
      return made;
    });
    link->await_first_answer();
  }

  reservation reserve(std::string_view key, std::int64_t amount) {
    require_sound(amount);
    const auto now = cctz::convert(in_seconds(wall_now()), zone_);
    const bool daily = options_.per == quota_period::day;
    const auto first = daily ? cctz::civil_day{now} : cctz::civil_day{cctz::civil_month{now}};
    const auto next = daily ? first + 1 : cctz::civil_day{cctz::civil_month{now} + 1};

    reservation made;
    made.counter_ =
        fmt::format("{}-{:02}-{:02}:{}", first.year(), first.month(), first.day(), short_key(key));
    made.amount_ = amount;
    const auto [granted, used, degraded] =
        book_->take(made.counter_, amount, options_.limit, options_.outage, timeout_);
    made.granted_ = granted;
    made.usage_ = {used, std::max<std::int64_t>(options_.limit - used, 0),
                   cctz::convert(next, zone_), degraded};
    if (granted)
      made.core_ = shared_from_this();
    return made;
  }

  void adjust(const std::string& counter, std::int64_t amount) {
    if (amount != 0)
      book_->adjust(counter, amount, timeout_);
  }

private:
  quota_options options_;
  cctz::time_zone zone_;
  duration timeout_;
  std::shared_ptr<quota_book> book_;
};

quota open_quota(shared_state& state, std::string_view name, const quota_options& options) {
  return quota{std::make_shared<quota_core>(state, checked_name("quota", name), options)};
}

} // namespace mailroom::detail

namespace mailroom {

reservation quota::reserve(std::string_view key, std::int64_t amount) const {
  return core_->reserve(key, amount);
}

void reservation::commit(std::optional<std::int64_t> actual) {
  if (!core_)
    throw usage_error{"this reservation was denied, or has been settled; commit one that was "
                      "granted, and once"};
  detail::require_sound(actual.value_or(amount_));
  std::exchange(core_, nullptr)->adjust(counter_, actual.value_or(amount_) - amount_);
}

void reservation::refund() noexcept {
  try {
    if (core_)
      std::exchange(core_, nullptr)->adjust(counter_, -amount_);
  } catch (const std::exception& failure) {
    log::warn(failure.what());
  }
}

} // namespace mailroom
