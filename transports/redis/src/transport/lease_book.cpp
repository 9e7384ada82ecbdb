#include "transport/lease_book.hpp"

#include <algorithm>
#include <random>

namespace mailroom::redis {
namespace {

using transports::outcome;
using transports::settlement;

// Not a counter in the server, which a flush or a failover would wind back.
std::int64_t random_start() {
  std::random_device random;
  return std::uniform_int_distribution<std::int64_t>{0, 1LL << 62}(random);
}

bool finishes(const settlement& settled) {
  return settled.outcome == outcome::done || settled.outcome == outcome::expired;
}

bool continues_run(const settlement& before, const settlement& next) {
  return finishes(next) && next.outcome == before.outcome &&
         next.receipt.item == before.receipt.item + 1;
}

std::string_view name_of(outcome ending) {
  return ending == outcome::done      ? "done"
         : ending == outcome::expired ? "expired"
         : ending == outcome::trial   ? "trial"
                                      : "back";
}

} // namespace

lease_book::lease_book() : last_lease_{random_start()} {}

std::int64_t lease_book::new_lease() {
  const std::lock_guard lock{mutex_};
  return ++last_lease_;
}

void lease_book::open(std::int64_t lease, std::vector<entry_id> items) {
  const auto count = items.size();
  const std::lock_guard lock{mutex_};
  leases_[lease] = {std::move(items), std::vector<bool>(count), count, steady_now()};
}

bool lease_book::holds(const transports::receipt& receipt) const {
  const auto found = leases_.find(receipt.lease);
  return found != leases_.end() && !found->second.settled.at(receipt.item);
}

std::vector<lease_report> lease_book::reports(const transports::exchange_request& asked) {
  std::map<std::int64_t, lease_report> by_lease;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& settled : asked.settle)
      if (holds(settled.receipt))
        by_lease[settled.receipt.lease].settled.push_back(&settled);
    for (const auto& receipt : asked.renew)
      if (holds(receipt))
        by_lease[receipt.lease].renews = true;
  }
  std::vector<lease_report> all;
  for (auto& [lease, report] : by_lease) {
    report.lease = lease;
    const auto item = [](const settlement* settled) { return settled->receipt.item; };
    if (!std::ranges::is_sorted(report.settled, {}, item))
      std::ranges::stable_sort(report.settled, {}, item);
    all.push_back(std::move(report));
  }
  return all;
}

void lease_book::spell_out(const lease_report& report, request& to) {
  const auto& settled = report.settled;
  std::vector<std::size_t> run_ends;
  for (std::size_t index = 1; index <= settled.size(); ++index)
    if (index == settled.size() || !continues_run(*settled[index - 1], *settled[index]))
      run_ends.push_back(index);

  const std::lock_guard lock{mutex_};
  const auto& items = leases_.at(report.lease).items;
  to.add_number(report.lease).add_number(std::ssize(items)).add(report.renews ? "1" : "0");
  to.add_number(std::ssize(run_ends));
  std::size_t start = 0;
  for (const auto end : run_ends) {
    const auto& first = *settled[std::exchange(start, end)];
    const auto from = first.receipt.item;
    const auto through = settled[end - 1]->receipt.item;
    to.add(name_of(first.outcome)).add_number(from + 1).add_number(through + 1);
    to.add({from > 0 ? to.keep(items[from - 1].padded()) : "", to.keep(items[through].padded())});
    if (!finishes(first))
      to.add_number(first.attempt).add_number(first.deaths).add_number(first.wait.count());
  }
}

void lease_book::confirm(const lease_report& report) {
  const std::lock_guard lock{mutex_};
  const auto found = leases_.find(report.lease);
  if (found == leases_.end())
    return;
  auto& held = found->second;
  held.used_at = steady_now();
  for (const auto* next : report.settled) {
    if (next->outcome != outcome::trial && !held.settled[next->receipt.item]) {
      held.settled[next->receipt.item] = true;
      --held.unsettled;
    }
  }
  if (held.unsettled == 0)
    leases_.erase(found);
}

void lease_book::close(std::int64_t lease) {
  const std::lock_guard lock{mutex_};
  leases_.erase(lease);
}

std::vector<transports::receipt> lease_book::void_among(const transports::exchange_request& asked) {
  std::vector<transports::receipt> gone;
  const std::lock_guard lock{mutex_};
  for (const auto& settled : asked.settle)
    if (settled.outcome == outcome::trial && !holds(settled.receipt))
      gone.push_back(settled.receipt);
  for (const auto& receipt : asked.renew)
    if (!holds(receipt))
      gone.push_back(receipt);
  return gone;
}

void lease_book::close_unused(duration longer_than) {
  const auto limit = steady_now() - longer_than;
  const std::lock_guard lock{mutex_};
  std::erase_if(leases_, [limit](const auto& held) { return held.second.used_at < limit; });
}

} // namespace mailroom::redis
