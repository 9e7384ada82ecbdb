#include "message_log.hpp"

namespace mailroom::memory {

message_log::slot& message_log::append(const message& body, timestamp now) {
  const auto position = next_position_++;
  auto& last = shelves_.try_emplace(shelves_.end(), position / shelf_size)->second;
  ++kept_;
  return last.slots[position % shelf_size] = {body, position, now, std::ssize(body.packed())};
}

void message_log::let_go(slot& held, bool read) {
  held.read = held.read || read;
  if (--held.owed_by > 0 || held.retired)
    return;
  if (held.removed) {
    drop(held);
  } else if (held.read && !keeps_all_) {
    held.retired = true;
    retired_.push_back(&held);
    retired_bytes_ += held.size;
  }
}

void message_log::remove(std::int64_t position) {
  const auto found = shelves_.find(position / shelf_size);
  if (position < 0 || found == shelves_.end())
    return;
  auto& held = found->second.slots[position % shelf_size];
  if (!held.body || std::exchange(held.removed, true))
    return;
  --kept_;
  if (held.owed_by == 0 && !held.retired)
    drop(held);
}

void message_log::drop(slot& held) {
  kept_ -= held.removed ? 0 : 1;
  held.body.reset();
  const auto number = held.position / shelf_size;
  const auto owner = shelves_.begin()->first == number ? shelves_.begin() : shelves_.find(number);
  if (++owner->second.dropped == shelf_size)
    shelves_.erase(owner);
}

void message_log::trim(const transports::terms& terms, timestamp now) {
  while (!retired_.empty()) {
    auto& oldest = *retired_.front();
    if (std::ssize(retired_) <= terms.keep_messages && retired_bytes_ <= terms.keep_bytes &&
        now - oldest.stored_at < terms.keep_for)
      return;
    retired_.pop_front();
    retired_bytes_ -= oldest.size;
    oldest.retired = false;
    // A late group may have taken it up again.
    if (oldest.owed_by == 0)
      drop(oldest);
  }
}

void message_log::scan(std::int64_t from, const std::function<bool(slot&)>& visit) {
  for (auto next = shelves_.lower_bound(from / shelf_size); next != shelves_.end(); ++next)
    for (auto& held : next->second.slots)
      if (held.body && !held.removed && held.position >= from && !visit(held))
        return;
}

transports::page message_log::browse(std::int64_t from) {
  constexpr std::size_t page_size = 1024;
  transports::page page{.end = next_position_};
  scan(from, [&page](const slot& held) {
    page.messages.push_back({held.position, *held.body});
    return page.messages.size() < page_size;
  });
  return page;
}

} // namespace mailroom::memory
