#include "state/lease.hpp"

#include "state/names.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/error.hpp>
#include <mailroom/lock.hpp>
#include <mailroom/log.hpp>

#include <utility>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

// No JSON begins so, and a cache's entry is either that or a lease.
constexpr std::string_view marker = "!leased ";
constexpr std::size_t token_bytes = 8;

} // namespace

bool lease::replace(std::optional<std::string> value, duration lifetime,
                    std::optional<duration> within) noexcept {
  const auto keeper = std::exchange(keeper_, nullptr);
  if (!keeper)
    return false;
  keeper->forget(terms_);
  terms_->good_until = instant{};
  try {
    auto write = terms_->renewal;
    write.value = std::move(value);
    write.lifetime = lifetime;
    return keeper->link_->run(std::move(write), within).applied;
  } catch (const std::exception& failure) {
    log::debug(failure.what());
    keeper->keep(terms_, steady_now() + terms_->renewal.lifetime);
    return false;
  }
}

void lease_keeper::start(supervision_tree& tree, const std::string& parent, const std::string& id) {
  actor_ = start_chore(tree, {parent, id, link_->timeout() + 1s,
                              [self = shared_from_this()] { return self->renew(); }, true});
}

void lease_keeper::close() {
  {
    const std::lock_guard lock{mutex_};
    for (const auto& next : leases_) {
      next->good_until = instant{};
      next->renew_at = instant{};
    }
  }
  drop_lapsed();
  // Only those to erase are left, and peers would wait for each to run out.
  if (!link_->is_locked_by_caller())
    renew();
}

std::unique_ptr<lease> lease_keeper::take(kv_operation& write, std::optional<duration> within) {
  write.action = kv_action::write;
  write.conditional = true;
  write.value = std::string{marker} + random_token(token_bytes) + owner_;
  const auto terms = std::make_shared<lease::terms>();
  terms->renewal = write;
  terms->renewal.expected = write.value;
  terms->renewal.numbered = false;

  // From before the request, so that it runs out here no later than in the store.
  const auto asked_at = steady_now();
  try {
    write = link_->run(std::move(write), within);
  } catch (const unavailable&) {
    // It may have been applied all the same.
    keep(terms, asked_at + terms->renewal.lifetime);
    throw;
  }
  if (!write.applied)
    return nullptr;
  terms->good_until = asked_at + write.lifetime;
  terms->renew_at = asked_at + write.lifetime / 3;
  keep(terms, std::nullopt);
  return std::unique_ptr<lease>{new lease{shared_from_this(), terms, write.number}};
}

std::optional<std::string> lease_keeper::owner_in(const std::optional<std::string>& value) {
  constexpr auto before = marker.size() + 2 * token_bytes;
  if (!value || !value->starts_with(marker) || value->size() < before)
    return std::nullopt;
  return value->substr(before);
}

void lease_keeper::keep(const kept& added, std::optional<instant> erase_by) {
  constexpr std::size_t most_to_erase = 4096;
  std::unique_lock lock{mutex_};
  if (erase_by) {
    if (leases_.size() >= most_to_erase)
      return;
    added->erase_by = erase_by;
    added->renew_at = steady_now() + 20ms;
  }
  leases_.insert(added);
  if (added->renew_at >= wakes_at_)
    return;
  wakes_at_ = added->renew_at;
  lock.unlock();
  actor_.wake();
}

void lease_keeper::forget(const kept& ended) {
  const std::lock_guard lock{mutex_};
  leases_.erase(ended);
}

instant lease_keeper::renew() {
  const auto now = steady_now();
  std::vector<kept> due;
  std::vector<kv_operation> writes;
  // No wait outlasts a lease, so that its holder is told in time.
  auto deadline = now + link_->timeout();
  std::unique_lock lock{mutex_};
  for (const auto& next : leases_) {
    if (!next->erase_by)
      deadline = std::min(deadline, next->good_until.load());
    if (next->renew_at > now)
      continue;
    next->renew_at = now + std::min<duration>(next->renewal.lifetime / 10, 200ms);
    due.push_back(next);
    auto& write = writes.emplace_back(next->renewal);
    if (next->erase_by)
      write.value.reset();
  }
  lock.unlock();
  if (due.empty() || deadline <= now ||
      link_->try_run(writes, std::chrono::ceil<duration>(deadline - now)))
    return drop_lapsed();

  lock.lock();
  for (std::size_t index = 0; index < due.size(); ++index) {
    auto& terms = *due[index];
    const auto& write = writes[index];
    if (!write.value) {
      leases_.erase(due[index]);
    } else if (!terms.erase_by && leases_.contains(due[index])) {
      terms.good_until = write.applied ? now + write.lifetime : instant{};
      terms.renew_at = now + write.lifetime / 3;
    }
  }
  lock.unlock();
  return drop_lapsed();
}

/// Returns when the next lease needs looking after.
instant lease_keeper::drop_lapsed() {
  std::vector<std::stop_source> lost;
  auto next_look = instant::max();
  {
    const std::lock_guard lock{mutex_};
    std::erase_if(leases_, [&, now = steady_now()](const kept& next) {
      const auto end = next->erase_by.value_or(next->good_until);
      if (end > now)
        next_look = std::min({next_look, end, next->renew_at});
      else if (!next->erase_by)
        lost.push_back(next->lost);
      return end <= now;
    });
    wakes_at_ = next_look;
  }
  for (auto& source : lost)
    source.request_stop();
  return next_look;
}

bool pause_between_looks(int looks, instant deadline, const std::stop_token& stop) {
  constexpr backoff looking{.first = 2ms, .multiplier = 1.5, .most = 100ms, .jitter = 0.5};
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_until(
      lock, stop, std::min(deadline, steady_now() + looking.after(looks)), [] { return false; });
  return !stop.stop_requested();
}

} // namespace mailroom::detail

namespace mailroom {

held_lock::held_lock(std::unique_ptr<detail::lease> taken) : lease_{std::move(taken)} {}
held_lock::held_lock(held_lock&&) noexcept = default;
held_lock& held_lock::operator=(held_lock&&) noexcept = default;
held_lock::~held_lock() = default;

std::int64_t held_lock::fence() const {
  return lease_ ? lease_->number() : 0;
}

bool held_lock::held() const {
  return lease_ && lease_->held();
}

std::stop_token held_lock::stop_token() const {
  return lease_ ? lease_->stop_token() : std::stop_token{};
}

void held_lock::release() {
  if (lease_)
    lease_->release();
}

std::optional<held_lock> lock::try_acquire(duration wait, const std::stop_token& stop) const {
  const auto deadline = steady_now() + std::min<duration>(wait, unlimited);
  for (int looks = 1;; ++looks) {
    transports::kv_operation write{
        .space = space_, .key = name_, .lifetime = lease_, .numbered = true, .durable = true};
    if (auto taken = keeper_->take(write))
      return held_lock{std::move(taken)};
    // Only a damaged entry has no end. It gets one lease, in which any holder learns of its loss.
    if (write.found && !write.left)
      keeper_->link().run(
          {transports::kv_action::write, space_, name_, write.found, lease_, true, write.found});
    if (steady_now() >= deadline || !detail::pause_between_looks(looks, deadline, stop))
      return std::nullopt;
  }
}

std::optional<std::string> lock::owner() const {
  return detail::lease_keeper::owner_in(
      keeper_->link().run({transports::kv_action::read, space_, name_}).found);
}

} // namespace mailroom
