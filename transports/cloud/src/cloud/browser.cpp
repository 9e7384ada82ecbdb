#include "cloud/browser.hpp"

#include <algorithm>
#include <limits>

namespace mailroom::cloud {
namespace {

using namespace std::chrono_literals;

// By how much the service's clock may be ahead of ours.
constexpr auto clock_margin = 1min;

std::string name_of(const parcel& letter) {
  return std::string{letter.body.header("mailroom-group").value_or("")}.append(" ").append(
      letter.body.id());
}

} // namespace

std::map<std::int64_t, parcel> browser::next(instant by,
                                             const std::function<bool(const parcel&)>& wanted) {
  if (steady_now() > hidden_at_ + gathering / 2)
    hide_all(gathering, by);
  std::map<std::int64_t, parcel> found;
  // A queue that others keep filling never runs dry.
  for (const auto give_up_at = steady_now() + 2s; found.empty() && steady_now() < give_up_at;) {
    auto gathered = remote_.gather(queue_, destination_, by);
    if (gathered.empty())
      break;
    std::ranges::stable_sort(gathered, {}, &parcel::sent_at);
    for (auto& next : gathered) {
      const auto [place, is_new] = positions_.try_emplace(next.id, std::ssize(positions_));
      hidden_.insert_or_assign(place->second, met{next.handle, name_of(next)});
      if (is_new && wanted(next))
        found.emplace(place->second, std::move(next));
    }
  }
  return found;
}

transports::page browser::next_page(instant by) {
  transports::page page{.end = std::numeric_limits<std::int64_t>::max()};
  const auto was_there = [this](const parcel& letter) {
    return letter.sent_at < began_ ||
           (letter.sent_at < began_ + clock_margin && !removed_.contains(name_of(letter)));
  };
  for (auto& [position, letter] : next(by, was_there))
    page.messages.push_back({position, std::move(letter.body)});
  return page;
}

void browser::remove(std::span<const std::int64_t> positions, instant by) {
  std::vector<std::string> handles;
  for (const auto position : positions)
    if (const auto found = hidden_.find(position); found != hidden_.end())
      handles.push_back(found->second.handle);
  remote_.remove(queue_, handles, by);
  for (const auto position : positions)
    if (auto gone = hidden_.extract(position))
      removed_.insert(std::move(gone.mapped().name));
}

void browser::hide_all(seconds time, instant by) {
  std::vector<hiding> wanted;
  wanted.reserve(hidden_.size());
  for (const auto& [position, next] : hidden_)
    wanted.push_back({next.handle, time});
  const auto now = steady_now();
  remote_.hide(queue_, wanted, by);
  hidden_at_ = now;
}

void browser::end(instant by) noexcept {
  try {
    hide_all(0s, by);
  } catch (const std::exception&) {
    // Their time runs out.
  }
  hidden_.clear();
}

} // namespace mailroom::cloud
