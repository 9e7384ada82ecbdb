#include "message_log.hpp"

namespace mailroom::memory {

message_log::handle message_log::append(const message& body, timestamp now) {
  return slots_.emplace_hint(slots_.end(), next_position_++, slot{body, now});
}

void message_log::let_go(handle entry, bool read) {
  auto& held = entry->second;
  held.read = held.read || read;
  if (--held.owed_by == 0 && held.read && !held.retired && !keeps_all_) {
    held.retired = true;
    retired_.push_back(entry);
    retired_bytes_ += std::ssize(held.body.packed());
  }
  erase_if_removed(entry);
}

void message_log::remove(std::int64_t position) {
  const auto entry = slots_.find(position);
  if (entry == slots_.end() || std::exchange(entry->second.removed, true))
    return;
  ++removed_;
  erase_if_removed(entry);
}

void message_log::erase_if_removed(handle entry) {
  const auto& held = entry->second;
  if (held.removed && held.owed_by == 0 && !held.retired) {
    slots_.erase(entry);
    --removed_;
  }
}

void message_log::trim(const transports::terms& terms, timestamp now) {
  while (!retired_.empty()) {
    const auto oldest = retired_.front();
    auto& held = oldest->second;
    if (std::ssize(retired_) <= terms.keep_messages && retired_bytes_ <= terms.keep_bytes &&
        now - held.stored_at < terms.keep_for)
      return;
    retired_.pop_front();
    retired_bytes_ -= std::ssize(held.body.packed());
    held.retired = false;
    // A late group may have taken it up again.
    if (held.owed_by == 0) {
      removed_ -= held.removed ? 1 : 0;
      slots_.erase(oldest);
    }
  }
}

transports::page message_log::browse(std::int64_t from) const {
  constexpr std::size_t page_size = 1024;
  transports::page page{.end = next_position_};
  for (auto entry = slots_.lower_bound(from);
       entry != slots_.end() && page.messages.size() < page_size; ++entry)
    if (!entry->second.removed)
      page.messages.push_back({entry->first, entry->second.body});
  return page;
}

} // namespace mailroom::memory
