#include <mailroom/kv.hpp>

#include <mailroom/detail/clock_watch.hpp>

#include <boost/endian/conversion.hpp>

#include <algorithm>
#include <charconv>

namespace mailroom::transports {
namespace {

/// A counter's value: its sum, then the slots that make it up, oldest first. A slot is the time of
/// its last addition and its amount. Redis's count.lua does the same.
class window {
public:
  window(const kv_entry& entry, const kv_counter& counter, timestamp now)
      : span_{counter.window.count()}, now_{now.time_since_epoch().count()} {
    if (!entry.value || entry.value->size() % slot_size != number_size)
      return;
    slots_ = *entry.value;
    if (!is_sound()) {
      slots_ = {};
      return;
    }
    sum_ = number_at(0);
    slots_.remove_prefix(number_size);
    for (; !slots_.empty() && !still_counts(number_at(0)); slots_.remove_prefix(slot_size))
      sum_ -= number_at(number_size);
  }

  std::int64_t sum() const { return sum_; }

  duration wait_to_shed(std::int64_t excess) const {
    for (std::size_t at = 0; at < slots_.size(); at += slot_size) {
      excess -= number_at(at + number_size);
      if (excess <= 0)
        return duration{number_at(at) + span_ - now_};
    }
    return duration{span_};
  }

  std::string with(std::int64_t amount) const {
    std::string packed;
    append(packed, sum_ + amount);
    packed += slots_;
    auto time = now_;
    if (!slots_.empty()) {
      const auto last = slots_.size() - slot_size;
      const auto grain = (span_ + 63) / 64;
      time = std::max(time, number_at(last));
      if (time / grain == number_at(last) / grain) {
        amount += number_at(last + number_size);
        packed.resize(packed.size() - slot_size);
      }
    }
    append(packed, time);
    append(packed, amount);
    return packed;
  }

private:
  static constexpr std::size_t number_size = 8;
  static constexpr std::size_t slot_size = 16;

  /// A slot far ahead is from before the clock went back.
  bool still_counts(std::int64_t time) const {
    return time + span_ > now_ && time <= now_ + span_ + detail::clock_watch::least_setback.count();
  }

  /// A damaged counter starts again.
  bool is_sound() const {
    constexpr std::int64_t bound = 1LL << 53;
    for (std::size_t at = 0; at < slots_.size(); at += number_size)
      if (const auto number = number_at(at); number <= -bound || number >= bound)
        return false;
    return slots_.size() > number_size;
  }

  std::int64_t number_at(std::size_t at) const {
    return boost::endian::load_little_s64(reinterpret_cast<const unsigned char*>(&slots_[at]));
  }

  static void append(std::string& to, std::int64_t number) {
    boost::endian::native_to_little_inplace(number);
    to.append(reinterpret_cast<const char*>(&number), number_size);
  }

  std::int64_t span_;
  std::int64_t now_;
  std::int64_t sum_ = 0;
  std::string_view slots_;
};

timestamp end_of(duration lifetime, timestamp now) {
  return lifetime > duration::zero() ? now + lifetime : timestamp::max();
}

void report(kv_operation& operation, const kv_entry& entry, timestamp now) {
  operation.found = entry.value;
  if (entry.value && entry.expires_at != timestamp::max())
    operation.left = entry.expires_at - now;
}

template <class Entries>
void count(kv_operation& operation, timestamp now, const Entries& entry_at) {
  for (auto& counter : operation.counters) {
    const window counted{entry_at(counter.key), counter, now};
    counter.used = counted.sum();
    if (const auto excess = counter.used + operation.amount - counter.limit;
        operation.amount > 0 && excess > 0) {
      counter.wait = counted.wait_to_shed(excess);
      operation.applied = false;
    }
  }
  for (auto& counter : operation.counters) {
    const auto amount = std::max(operation.amount, -counter.used);
    if (!operation.applied || amount == 0)
      continue;
    auto& entry = entry_at(counter.key);
    entry = {window{entry, counter, now}.with(amount), now + counter.window, true};
    counter.used += amount;
  }
}

template <class Entries>
void write(kv_operation& operation, timestamp now, const Entries& entry_at) {
  auto& entry = entry_at(operation.key);
  operation.now = now;
  operation.applied = !operation.conditional || entry.value == operation.expected;
  if (!operation.applied)
    return report(operation, entry, now);
  entry = {operation.value, end_of(operation.lifetime, now), true};
  if (operation.numbered) {
    auto& last = entry_at(numbering_key);
    // The time alone keeps the numbers rising if the last is damaged.
    const auto digits = last.value.value_or("").substr(0, 18);
    std::int64_t previous = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), previous);
    operation.number = std::max<std::int64_t>(previous + 1, now.time_since_epoch().count() * 1000);
    last = {std::to_string(operation.number), timestamp::max(), true};
  }
}

} // namespace

std::string full_key(std::string_view space, std::string_view key) {
  return std::string{space}.append(" ").append(key);
}

std::vector<std::string_view> keys_of(const kv_operation& operation) {
  std::vector<std::string_view> keys;
  keys.reserve(operation.counters.size() + 2);
  if (operation.action == kv_action::read || operation.action == kv_action::write)
    keys.emplace_back(operation.key);
  if (operation.numbered)
    keys.push_back(numbering_key);
  for (const auto& counter : operation.counters)
    keys.emplace_back(counter.key);
  return keys;
}

void apply(kv_operation& operation, timestamp now,
           const std::function<kv_entry&(std::string_view key)>& entry_at) {
  const auto living = [&](std::string_view key) -> kv_entry& {
    auto& entry = entry_at(key);
    if (entry.expires_at <= now)
      entry = {.changed = true};
    return entry;
  };
  operation.applied = true;
  if (operation.action == kv_action::count) {
    count(operation, now, living);
  } else if (operation.action == kv_action::write) {
    write(operation, now, living);
  } else if (operation.action == kv_action::read) {
    auto& entry = living(operation.key);
    if (entry.value && operation.lifetime > duration::zero()) {
      entry.expires_at = now + operation.lifetime;
      entry.changed = true;
    }
    report(operation, entry, now);
  }
}

void kv_table::run(kv_operation& operation, timestamp now) {
  if (operation.action == kv_action::clear) {
    const auto start = full_key(operation.space);
    for (auto next = entries_.lower_bound(start);
         next != entries_.end() && next->first.starts_with(start);)
      next = erase(next);
    operation.applied = true;
    return;
  }

  std::map<std::string_view, entry_map::iterator> touched;
  for (const auto key : keys_of(operation)) {
    const auto entry = entries_.try_emplace(full_key(operation.space, key)).first;
    by_expiry_.erase({entry->second.expires_at, entry->first});
    touched.emplace(key, entry);
  }
  apply(operation, now, [&](std::string_view key) -> kv_entry& { return touched.at(key)->second; });
  for (const auto& [key, entry] : touched) {
    if (entry->second.value)
      by_expiry_.emplace(entry->second.expires_at, entry->first);
    else
      entries_.erase(entry);
  }
  // More than it can have added, so that a busy table needs no other tidying.
  drop_expired(now, touched.size() + 1);
  while (entries_.size() > most_)
    erase(entries_.find(by_expiry_.begin()->second));
}

bool kv_table::drop_expired(timestamp now, std::size_t most_dropped) {
  for (; !by_expiry_.empty() && by_expiry_.begin()->first <= now; --most_dropped) {
    if (most_dropped == 0)
      return true;
    erase(entries_.find(by_expiry_.begin()->second));
  }
  return false;
}

kv_table::entry_map::iterator kv_table::erase(entry_map::iterator entry) {
  by_expiry_.erase({entry->second.expires_at, entry->first});
  return entries_.erase(entry);
}

} // namespace mailroom::transports
