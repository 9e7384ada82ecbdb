#include "shelf.hpp"

#include "client/producer.hpp"
#include "layout.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <limits>
#include <sstream>

namespace mailroom::kafka {
namespace {

constexpr std::size_t page_records = 1000;
constexpr std::size_t page_bytes = 4 << 20;

/// Visits records until the end, or until `visit` says no more. Returns the offset to go on from.
template <class Visit>
std::int64_t read_on(feed& from, std::int64_t offset, std::int64_t end, Visit visit) {
  while (offset < end) {
    const auto* next = from.next(from.link().short_wait());
    if (!next)
      continue;
    if (next->is == arrival::kind::out_of_range)
      throw unavailable{fmt::format("the topic '{}' was cut while it was read", from.topic())};
    if (!next->content || next->offset >= end)
      break;
    offset = next->offset + 1;
    if (!visit(next->offset, next->content->body))
      return offset;
  }
  return end;
}

} // namespace

void position_set::add(std::int64_t first, std::int64_t end) {
  auto next = ends_.upper_bound(first);
  if (next != ends_.begin() && std::prev(next)->second >= first)
    first = (--next)->first;
  for (; next != ends_.end() && next->first <= end; next = ends_.erase(next))
    end = std::max(end, next->second);
  ends_[first] = end;
}

std::int64_t position_set::skip(std::int64_t position) const {
  const auto after = ends_.upper_bound(position);
  return after == ends_.begin() ? position : std::max(position, std::prev(after)->second);
}

std::int64_t position_set::count(std::int64_t first, std::int64_t end) const {
  std::int64_t all = 0;
  for (const auto& [from, to] : ends_)
    all += std::max<std::int64_t>(std::min(to, end) - std::max(from, first), 0);
  return all;
}

removals::removals(const std::string& topic) : topic_{removals_topic_of(topic)} {}

const position_set& removals::refresh(client& by, instant deadline) {
  if (count_partitions(by, topic_) == 0)
    return all_;
  const auto end = ends_of(by, {{topic_, 1}})[{topic_, 0}];
  const auto first = std::max(read_to_, starts_of(by, {{topic_, 1}})[{topic_, 0}]);
  if (first >= end)
    return all_;
  feed list{by.settings(), topic_, topic_};
  list.link().set_deadline(deadline);
  list.start(0, first);
  read_to_ = read_on(list, first, end, [&](std::int64_t offset, const message& entry) {
    std::istringstream ranges{std::string{entry.payload()}};
    for (std::int64_t from = 0, to = 0; ranges >> from >> to && 0 <= from && from < to;) {
      ranges.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
      all_.add(from, to);
      last_position_[offset] = to - 1;
    }
    return true;
  });
  return all_;
}

void removals::trim(client& by, const offsets& starts) {
  // An entry may span partitions, and only its last position is known.
  if (starts.size() != 1)
    return;
  std::optional<std::int64_t> first_kept;
  for (auto next = last_position_.begin();
       next != last_position_.end() && next->second < starts.begin()->second;
       next = last_position_.erase(next))
    first_kept = next->first + 1;
  if (first_kept)
    delete_before(by, {{{topic_, 0}, *first_kept}});
}

shelf::shelf(producer& through, const std::string& destination)
    : producer_{through}, client_{through.link()}, destination_{destination},
      topic_{topic_of(destination)}, removals_{topic_} {}

void shelf::look(instant deadline) {
  const topic_sizes all{{topic_, count_partitions(client_, topic_)}};
  starts_ = ends_ = {};
  if (all.at(topic_) == 0)
    return;
  starts_ = starts_of(client_, all);
  ends_ = ends_of(client_, all);
  if (holds_dead_letters(destination_))
    removed_ = removals_.refresh(client_, deadline);
}

transports::page shelf::browse(std::int64_t from, instant deadline) {
  if (from == 0 || ends_.empty())
    look(deadline);
  transports::page page;
  std::size_t bytes = 0;
  for (const auto& [where, end] : ends_) {
    const auto base = position_of(where.number, 0);
    page.end = base + end;
    const auto first = removed_.skip(std::max(from, base + starts_[where]));
    if (!page.messages.empty() || first >= page.end)
      continue;
    if (!feed_)
      feed_.emplace(client_.settings(), topic_, destination_);
    feed_->link().set_deadline(deadline);
    if (feed_at_ != first || !feed_->partitions().contains(where.number))
      feed_->start(where.number, first - base);
    feed_at_ = base + read_on(*feed_, first - base, end, [&](auto offset, const message& body) {
                 if (removed_.contains(base + offset))
                   return true;
                 page.messages.push_back({base + offset, body});
                 bytes += body.packed().size();
                 return page.messages.size() < page_records && bytes < page_bytes;
               });
    if (feed_at_ == page.end)
      feed_.reset();
  }
  if (feed_ && page.messages.empty())
    feed_.reset();
  return page;
}

void shelf::remove(std::span<const std::int64_t> positions, instant deadline) {
  if (!holds_dead_letters(destination_))
    throw usage_error{fmt::format("Kafka cannot remove messages from '{}', only from dead letters",
                                  destination_)};
  if (ends_.empty())
    look(deadline);
  for (const auto position : positions)
    removed_.add(position, position + 1);

  // The log itself can drop those at its start.
  offsets cuts;
  for (const auto& [where, start] : starts_) {
    const auto base = position_of(where.number, 0);
    if (const auto kept = removed_.skip(base + start) - base; kept > start)
      cuts[where] = kept;
  }
  if (!cuts.empty() && delete_before(client_, cuts)) {
    cuts.merge(starts_);
    starts_ = cuts;
    removals_.trim(client_, starts_);
  }

  std::string ranges;
  for (std::size_t first = 0, end = 1; first < positions.size(); first = end++) {
    while (end < positions.size() && positions[end] == positions[end - 1] + 1)
      ++end;
    const auto partition = static_cast<int>(positions[first] >> offset_bits);
    if (positions[end - 1] >= position_of(partition, starts_[{topic_, partition}]))
      ranges += fmt::format("{} {}\n", positions[first], positions[end - 1] + 1);
  }
  if (ranges.empty())
    return;
  ensure_topic(client_, removals_.topic(), 1, kept_for_good());
  const auto list = producer_.open(removals_.topic());
  producer_.add(list, message_builder{{}}.build({.payload = ranges}));
  if (const auto refused = producer_.finish(); !refused.empty())
    throw needs_repair{refused.front().second};
}

} // namespace mailroom::kafka
