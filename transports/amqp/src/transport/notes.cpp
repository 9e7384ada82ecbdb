#include "transport/notes.hpp"

#include "transport/layout.hpp"

#include <mailroom/detail/stable_hash.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <sstream>

namespace mailroom::amqp {
namespace {

using namespace std::chrono_literals;

constexpr duration kept_for = 24h;

} // namespace

notes::line notes::standing(const transports::leased_message& noted) {
  return {detail::stable_hash(noted.body.id()) + static_cast<std::uint64_t>(noted.history.attempt),
          noted.history.lapses, noted.history.deaths};
}

notes::line notes::lapsed(const transports::leased_message& noted) {
  auto after = standing(noted);
  // The lapse that first brought it back went unnoted.
  after.lapses = std::max(after.lapses + 1, transports::suspect_lapses);
  return after;
}

notes::notes(client& broker, std::string_view queue)
    : broker_{broker}, queue_{queue_of(queue, "@notes")} {}

channel& notes::reading() {
  if (!reading_ || !reading_->is_usable()) {
    held_.clear();
    reading_ = broker_.open(client::role::reading);
  }
  broker_.now_and_then(queue_, [this] {
    broker_.declare_queue(queue_, std::array{text_field("x-queue-type", "classic"),
                                             number_field("x-message-ttl", kept_for.count()),
                                             number_field("x-expires", kept_for.count())});
  });
  return *reading_;
}

bool notes::write(std::span<const line> lines, std::string_view id) {
  if (!writing_ || !writing_->is_usable())
    writing_ = broker_.open(client::role::writing);
  if (writing_->is_blocked())
    return false;
  std::string text;
  for (const auto& [mark, lapses, deaths] : lines)
    text += fmt::format("{} {} {}\n", mark, lapses, deaths);
  writing_->publish({"", queue_}, message_builder{""}.build({.id = id, .payload = text}));
  const auto fates = writing_->confirms(false);
  return !fates.empty() && fates.back() == fate::taken;
}

// In a cluster the queue's node may be down. Listeners then go on without it.

void notes::leave(std::span<const line> lines) {
  if (!lines.empty())
    unless_refused(AMQP_NOT_FOUND, [&] {
      reading();
      write(lines, "left");
    });
}

std::uint64_t notes::hold(std::span<const line> lines) {
  const auto id = random_name();
  std::uint64_t number = 0;
  unless_refused(AMQP_NOT_FOUND, [&] {
    auto& source = reading();
    if (!write(lines, id))
      return;
    // A peer that is reading the notes may have it for a moment.
    for (int tries = 0; number == 0 && tries < 20; ++tries) {
      std::this_thread::sleep_for(tries * 1ms);
      std::vector<std::uint64_t> others;
      for (std::vector<arrival> found; number == 0 && !(found = source.get(queue_, 1)).empty();) {
        if (found.front().leased.body.id() == id)
          held_[number = ++last_number_] = {found.front().tag, lines.size()};
        else
          others.push_back(found.front().tag);
      }
      for (const auto tag : others)
        source.give_back(tag);
      source.flush();
    }
  });
  return number;
}

void notes::drop(std::uint64_t note) {
  const auto found = held_.find(note);
  if (found == held_.end() || --found->second.open_lines > 0)
    return;
  reading_->acknowledge(found->second.tag);
  reading_->flush();
  held_.erase(found);
}

std::uint64_t notes::watch(std::span<transports::leased_message* const> redelivered) {
  std::multimap<std::uint64_t, transports::history*> histories;
  for (auto* next : redelivered)
    histories.emplace(standing(*next).mark, &next->history);

  std::vector<std::uint64_t> used;
  std::vector<std::uint64_t> unused;
  std::vector<line> rest; // Of the used notes, what is about other messages.
  if (!unless_refused(AMQP_NOT_FOUND, [&] {
        auto& source = reading();
        for (auto page = source.get(queue_); !page.empty(); page = source.get(queue_)) {
          for (const auto& note : page) {
            const auto before = rest.size();
            bool is_used = false;
            std::istringstream text{std::string{note.leased.body.payload()}};
            for (line next{}; text >> next.mark >> next.lapses >> next.deaths;) {
              text.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
              const auto [first, last] = histories.equal_range(next.mark);
              is_used = is_used || first != last;
              if (first == last)
                rest.push_back(next);
              std::for_each(first, last, [&](const auto& found) {
                found.second->lapses = std::max(found.second->lapses, next.lapses);
                found.second->deaths = std::max(found.second->deaths, next.deaths);
              });
            }
            (is_used ? used : unused).push_back(note.tag);
            if (!is_used)
              rest.resize(before);
          }
        }
      }))
    return 0;

  auto* const source = reading_.get();
  const auto put_back = [&](const std::vector<std::uint64_t>& tags) {
    if (reading_.get() == source)
      for (const auto tag : tags)
        source->give_back(tag);
    reading_->flush();
  };
  put_back(unused);
  std::vector<line> lines;
  lines.reserve(redelivered.size());
  for (const auto* next : redelivered)
    lines.push_back(lapsed(*next));
  const auto number = hold(lines);
  if (number != 0 && reading_.get() == source && (rest.empty() || write(rest, "left")))
    for (const auto tag : std::exchange(used, {}))
      source->acknowledge(tag);
  put_back(used);
  return number;
}

} // namespace mailroom::amqp
