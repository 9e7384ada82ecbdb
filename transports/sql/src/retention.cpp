#include "retention.hpp"

#include "slices.hpp"

#include <algorithm>

namespace mailroom::sql {
namespace {

using namespace std::chrono_literals;

constexpr transports::credit one_step{.messages = 65536, .bytes = 16 << 20};

/// How often to look for messages that age alone, or a retry long passed over, has set free.
duration revisit_time(const transports::terms& terms) {
  return std::clamp<duration>(terms.keep_for / 4, 100ms, std::min<duration>(terms.lease, 60s));
}

/// Every group has taken up all in [from, end), and one among them that counts as a reader has.
struct taken_range {
  position from = log_end;
  position end = log_end;
  std::vector<std::int64_t> groups;
};

taken_range find_taken(session& link, std::int64_t destination, bool temporary_reads) {
  taken_range taken;
  link.run("SELECT id, first_position, next_position, abandoned_at FROM mailroom_groups "
           "WHERE destination_id = ?",
           {destination}, [&](const row& found) {
             taken.groups.push_back(found.integer(0));
             if (found.integer(3) == 0 || temporary_reads)
               taken.from = std::min(taken.from, found.integer(1));
             taken.end = std::min(taken.end, found.integer(2));
           });
  return taken;
}

std::int64_t offset_of(position at, const chunk_log& log, const destination_row& destination) {
  const auto found = log.chunks(at, log_end, {1, 1});
  return found.empty() ? destination.next_offset : log.offset_of(found.front(), at);
}

} // namespace

bool retention::step(session& link) {
  const bool visits_all = steady_now() >= visit_all_at_;
  if (visits_all)
    visit_all_at_ = steady_now() + revisit_time(terms_);
  if (visits_all || !noted_.empty()) {
    // Trimming locks out senders, so it is left to destinations that hold more than the limits.
    link.run("SELECT d.name FROM mailroom_destinations d JOIN mailroom_chunks c "
             "ON c.destination_id = d.id AND c.last_position = (SELECT MIN(m.last_position) "
             "FROM mailroom_chunks m WHERE m.destination_id = d.id) "
             "WHERE d.next_position - c.first_position > ? OR d.next_offset - c.byte_offset > ? "
             "OR c.stored_at <= ?",
             {terms_.keep_messages, terms_.keep_bytes, link.now() - terms_.keep_for.count()},
             [&](const row& found) {
               const std::string name{found.bytes(0)};
               if (!holds_dead_letters(name) && (visits_all || noted_.contains(name)))
                 to_visit_.insert(name);
             });
    noted_.clear();
  }
  if (to_visit_.empty())
    return false;

  const auto enough_at = steady_now() + 10ms;
  link.begin(access::write);
  for (auto next = to_visit_.begin(); next != to_visit_.end() && steady_now() < enough_at;)
    next = trim(link, *next) ? std::next(next) : to_visit_.erase(next);
  link.commit();
  return !to_visit_.empty();
}

bool retention::trim(session& link, const std::string& name) const {
  const auto locked = lock_if_there(link, name);
  if (!locked)
    return false;
  const auto& destination = *locked;
  const auto terms = terms_.of(name);
  const auto taken = find_taken(link, destination.id, is_reply_channel(name));
  if (taken.from >= taken.end)
    return false;

  chunk_log log{link, destination.id};
  const auto now = link.now();
  const auto oldest_offset = offset_of(taken.end, log, destination) - terms.keep_bytes;
  const auto oldest_position = taken.end - terms.keep_messages;
  const auto past_limits_to = [&](const chunk& next) {
    if (now - next.stored_at >= terms.keep_for.count())
      return std::min(next.last + 1, taken.end);
    const auto by_size = log.first_from_offset(next, oldest_offset);
    return std::min({std::max(by_size, oldest_position), next.last + 1, taken.end});
  };

  // What a group still owed is passed over, so now and then the pass starts again from the front.
  const bool starts_again = destination.retrim_at != 0 && now >= destination.retrim_at;
  const auto from = std::max(taken.from, starts_again ? 0 : destination.trimmed_to);
  auto chunks = log.chunks(from, taken.end, one_step);
  auto end = from;
  const auto first_kept = std::ranges::find_if(chunks, [&](const chunk& next) {
    end = std::max(end, past_limits_to(next));
    return end <= next.last;
  });
  const bool more = !chunks.empty() && first_kept == chunks.end();
  if (!chunks.empty() && !more)
    chunks.erase(first_kept + 1, chunks.end());

  std::vector<position> owed;
  if (end > from)
    for (const auto group : taken.groups)
      slice_table{link, group, 0}.collect_positions(from, end, owed);
  std::erase_if(owed, [&](position at) { return at < from || at >= end; });
  std::ranges::sort(owed);
  const auto dropped = log.thin(chunks, [&](position at) {
    return at < from || at >= end || std::ranges::binary_search(owed, at);
  });

  auto retrim_at = starts_again ? 0 : destination.retrim_at;
  // A step that only met old stragglers puts it off, so that a long pass can reach the end.
  if (!owed.empty() && (retrim_at == 0 || (more && dropped == 0)))
    retrim_at = now + revisit_time(terms).count();
  if (end != destination.trimmed_to || retrim_at != destination.retrim_at)
    link.run("UPDATE mailroom_destinations SET trimmed_to = ?, retrim_at = ? WHERE id = ?",
             {end, retrim_at, destination.id});
  return more;
}

} // namespace mailroom::sql
