#include "group/progress.hpp"

#include <algorithm>

namespace mailroom::kafka {
namespace {

constexpr std::string_view version = "mailroom:1:";

// Metadata must be text. Each digit holds five bits, lowest first; the upper half says more follow.
constexpr std::string_view digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::size_t longest_number = 12;

constexpr int owned_flag = 1;
constexpr int by_key_flag = 2;
constexpr int held_flag = 1;
constexpr int history_flag = 2;
constexpr int due_flag = 4;

void put(std::string& out, std::initializer_list<std::int64_t> numbers) {
  for (auto number : numbers) {
    for (number = std::max<std::int64_t>(number, 0); number >= 32; number /= 32)
      out += digits[32 + number % 32];
    out += digits[number];
  }
}

class number_reader {
public:
  explicit number_reader(std::string_view text) : rest_{text} {}

  bool has_more() const { return !rest_.empty() && sound_; }
  bool sound() const { return sound_; }

  std::int64_t next(std::int64_t most = std::int64_t{1} << 50) {
    std::int64_t number = 0;
    for (std::size_t place = 0; place < std::min(rest_.size(), longest_number); ++place) {
      const auto digit = digits.find(rest_[place]);
      number |= static_cast<std::int64_t>(digit % 32) << (5 * place);
      if (digit == digits.npos || number > most)
        break;
      if (digit < 32) {
        rest_.remove_prefix(place + 1);
        return number;
      }
    }
    sound_ = false;
    return 0;
  }

  int next_count() { return static_cast<int>(next(std::numeric_limits<int>::max())); }

private:
  std::string_view rest_;
  bool sound_ = true;
};

std::int64_t number_of(timestamp time) {
  return time.time_since_epoch().count();
}

} // namespace

progress progress::read(std::int64_t committed, std::string_view metadata) {
  if (!metadata.starts_with(version))
    return progress{committed};
  // The rest is room for later releases.
  number_reader in{metadata.substr(0, metadata.find(';')).substr(version.size())};
  progress found{in.next()};
  const auto flags = in.next();
  found.owned = (flags & owned_flag) != 0;
  found.by_key = (flags & by_key_flag) != 0;
  found.known_to += in.next();
  found.counted_to += in.next();
  found.suspect_to = found.offset + in.next();
  found.woken_to = {timestamp{duration{in.next()}}, in.next()};
  found.counts = {in.next(), in.next(), in.next(), in.next(), in.next()};
  const timestamp first_due{duration{in.next()}};
  for (auto end = found.offset; in.has_more() && end <= found.known_to;) {
    auto& added = found.runs.emplace_back();
    added.first = end + in.next();
    end = added.end = added.first + in.next();
    const auto marks = in.next();
    added.held = (marks & held_flag) != 0;
    if ((marks & history_flag) != 0)
      added.past = {in.next_count(), in.next_count(), in.next_count()};
    if ((marks & due_flag) != 0)
      added.due = first_due + duration{in.next()};
  }
  const bool fits = found.runs.empty() || found.runs.back().end <= found.known_to;
  return in.sound() && fits && found.offset == committed ? found : progress{committed};
}

std::string progress::write(std::size_t most_bytes) const {
  timestamp first_due{};
  for (const auto& next : runs)
    if (next.due != timestamp{} && (first_due == timestamp{} || next.due < first_due))
      first_due = next.due;

  constexpr std::size_t longest_head = version.size() + 13 * longest_number;
  std::string listed;
  auto end = offset;
  auto written_to = known_to;
  for (const auto& next : runs) {
    const auto size_before = listed.size();
    const bool has_history = next.past.attempt != 1 || next.past.lapses + next.past.deaths != 0;
    const bool has_due = next.due != timestamp{};
    put(listed, {next.first - end, next.end - next.first,
                 (next.held ? held_flag : 0) | (has_history ? history_flag : 0) |
                     (has_due ? due_flag : 0)});
    if (has_history)
      put(listed, {next.past.attempt, next.past.lapses, next.past.deaths});
    if (has_due)
      put(listed, {(next.due - first_due).count()});
    if (longest_head + listed.size() > most_bytes) {
      listed.resize(size_before);
      written_to = next.first;
      break;
    }
    end = next.end;
  }

  std::string text{version};
  put(text, {offset, (owned ? owned_flag : 0) | (by_key ? by_key_flag : 0), written_to - offset,
             counted_to - offset, suspect_to - offset, number_of(woken_to.due), woken_to.offset,
             counts.ready, counts.held, counts.waiting, counts.expired, counts.lost,
             number_of(first_due)});
  return text + listed;
}

} // namespace mailroom::kafka
