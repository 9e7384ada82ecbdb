#include "cloud/notebook.hpp"

#include "cloud/text.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace mailroom::cloud {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view label_prefix = "mailroom-note-";
constexpr std::size_t most_own_notes = 100'000;
// A queue has 50 labels at least. Trials matter more than attempts, so they get the last of them.
constexpr std::size_t labels_for_attempts = 32;
constexpr std::size_t labels_for_trials = 44;

std::string label_of(const std::string& id) {
  return std::string{label_prefix} + digest(id);
}

std::string text_of(const note& written) {
  return fmt::format("{}-{}-{}-{}-{}", written.deliveries, written.past.attempt,
                     written.past.lapses, written.past.deaths,
                     std::max(written.due, wall_now()).time_since_epoch().count());
}

note note_in(std::string_view text) {
  std::array<std::int64_t, 5> numbers{};
  for (auto& next : numbers) {
    next = std::clamp<std::int64_t>(number_in(text), 0, 1LL << 43);
    text.remove_prefix(std::min(text.size(), text.find('-') + 1));
  }
  const auto count = [&](std::size_t index) {
    return static_cast<int>(std::min<std::int64_t>(numbers.at(index), 1 << 30));
  };
  return {
      {std::max(count(1), 1), count(2), count(3)}, timestamp{duration{numbers[4]}}, count(0), true};
}

} // namespace

template <class Work>
bool notebook::if_possible(instant& rests_until, instant by, Work work) {
  const auto now = steady_now();
  if (queue_.empty() || now < rests_until)
    return false;
  try {
    work(now + (by - now) / 4);
    return true;
  } catch (const unavailable& cause) {
    // A whole account shares a small quota of these calls, and messages wait behind each.
    rests_until = steady_now() + 10s;
    if (!std::exchange(warned_, true))
      log::warn(fmt::format("other processes may not learn of this one's attempts and trials: {}",
                            cause.what()));
    return false;
  }
}

std::vector<note> notebook::recall(std::span<const parcel> arrived, instant by) {
  std::vector<note> notes;
  notes.reserve(arrived.size());
  std::optional<labels> written;
  for (const auto& next : arrived) {
    const auto due = next.body.due_at();
    // One that has a time has probably come once too early, which is no lapse.
    note known{next.past, due.value_or(timestamp{}), due && next.deliveries > 1 ? 1 : 0};
    const auto own = own_.extract(next.id);
    if (own)
      known = own.mapped();

    if (next.deliveries > (own ? known.deliveries : 0) + 1) {
      if (!written)
        if_possible(reads_rest_until_, by, [&, &all = written.emplace()](instant end) {
          all = remote_.read_labels(queue_, end);
        });
      if (const auto found = written->find(label_of(next.id)); found != written->end()) {
        if (const auto other = note_in(found->second); !own || other.deliveries > known.deliveries)
          known = other;
        known.shared = true;
      }
    }
    known.past.lapses += std::max(0, next.deliveries - known.deliveries - 1);
    known.deliveries = next.deliveries;
    notes.push_back(known);
  }
  return notes;
}

void notebook::remember(const std::string& id, const note& written) {
  // Those that peers took never come back.
  if (own_.size() >= most_own_notes)
    own_.clear();
  own_.insert_or_assign(id, written);
  // A service that does not count gives no sign of when to look.
  if (written.shared && written.deliveries > 0)
    unwritten_.insert_or_assign(label_of(id), written);
}

void notebook::forget(const std::string& id, const note& last) {
  own_.erase(id);
  if (last.shared && last.deliveries > 0)
    unwritten_.insert_or_assign(label_of(id), std::nullopt);
}

void notebook::flush(instant by) {
  auto changes = std::exchange(unwritten_, {});
  if (changes.empty())
    return;
  const bool done = if_possible(writes_rest_until_, by, [&](instant end) {
    const auto before = remote_.read_labels(queue_, end);
    auto after = before;
    std::erase_if(after, [&](const auto& label) {
      return label.first.starts_with(label_prefix) &&
             (changes.contains(label.first) || note_in(label.second).due < wall_now() - 24h);
    });
    for (const auto& [name, written] : changes)
      if (written &&
          after.size() < (written->past.deaths > 0 ? labels_for_trials : labels_for_attempts))
        after.emplace(name, text_of(*written));
    if (after != before)
      remote_.write_labels(queue_, before, after, end);
  });
  if (done)
    return;
  // Erasures first: a note that stays takes the room of others.
  if (changes.size() > labels_for_trials)
    std::erase_if(changes, [](const auto& change) { return change.second.has_value(); });
  if (changes.size() <= labels_for_trials)
    unwritten_ = std::move(changes);
}

} // namespace mailroom::cloud
