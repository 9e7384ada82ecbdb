#include "fleet/send_tally.hpp"

#include <mailroom/message.hpp>

namespace mailroom::detail {

void send_tally::count(std::string_view destination, std::size_t tried, std::size_t failed) {
  if (tried == 0 || is_reply_channel(destination) || holds_dead_letters(destination))
    return;
  const std::lock_guard lock{mutex_};
  auto found = counts_.find(destination);
  if (found == counts_.end()) {
    const std::string name{counts_.size() < most_names_counted ? destination : other_names};
    found = counts_.try_emplace(name, sender_report{name}).first;
  }
  found->second.sent += static_cast<std::int64_t>(tried - failed);
  found->second.failed += static_cast<std::int64_t>(failed);
}

std::vector<sender_report> send_tally::report() {
  const std::lock_guard lock{mutex_};
  std::vector<sender_report> all;
  all.reserve(counts_.size());
  for (const auto& [name, counted] : counts_)
    all.push_back(counted);
  return all;
}

} // namespace mailroom::detail
