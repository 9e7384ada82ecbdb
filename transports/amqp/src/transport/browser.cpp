#include "transport/browser.hpp"

#include <algorithm>

namespace mailroom::amqp {
namespace {

// Half of the limit past which a quorum queue drops a message, by default.
constexpr std::int64_t most_deliveries = 10;

} // namespace

browser::browser(client& broker, const std::string& destination, std::string queue)
    : broker_{broker}, queue_{std::move(queue)},
      channel_{broker.open(client::role::reading, destination)},
      size_{broker.look(queue_).value_or(queue_figures{}).messages} {}

transports::page browser::next_page(std::int64_t from) {
  transports::page found{.end = size_};
  while (found.messages.empty() && std::max(from, shown_) < size_) {
    auto arrivals = channel_->get(queue_, static_cast<std::size_t>(size_ - shown_));
    if (arrivals.empty())
      break;
    for (auto& next : arrivals) {
      // Its fresh copy is shown at the end of the walk.
      const bool is_worn = next.counted >= most_deliveries;
      if (is_worn)
        broker_.outlet().publish({"", queue_}, next.leased.body, next.leased.history);
      if (is_worn && broker_.outlet().confirms() == std::vector{fate::taken}) {
        channel_->acknowledge(next.tag);
        replaced_before_.push_back(shown_);
      } else if (const auto position = shown_++; position >= from) {
        found.messages.push_back({position, std::move(next.leased.body)});
      }
    }
  }
  return found;
}

void browser::remove(std::span<const std::int64_t> positions) {
  for (const auto position : positions) {
    const auto replaced =
        std::ranges::upper_bound(replaced_before_, position) - replaced_before_.begin();
    channel_->acknowledge(static_cast<std::uint64_t>(position + replaced + 1));
  }
  removed_ += std::ssize(positions);
  channel_->catch_up();
}

void browser::end() {
  broker_.put_back(std::move(channel_), queue_, shown_ - removed_);
}

} // namespace mailroom::amqp
