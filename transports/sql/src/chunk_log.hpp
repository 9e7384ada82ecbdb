#pragma once

#include <mailroom/sql/database.hpp>

#include <limits>
#include <optional>
#include <vector>

namespace mailroom::sql {

using position = std::int64_t;

/// Past any real position, with room to add to it.
inline constexpr position log_end = std::numeric_limits<position>::max() / 2;

/// A row of `mailroom_destinations`.
struct destination_row {
  std::int64_t id = 0;
  position next_position = 0;
  std::int64_t next_offset = 0;
  position special_end = 0; // Just past the last special message.
  position trimmed_to = 0;
  std::int64_t retrim_at = 0;
};

std::optional<destination_row> find_destination(session& link, std::string_view name);
std::optional<destination_row> lock_if_there(session& link, std::string_view name);
/// Creates it if need be. Positions are handed out under this lock, so they commit in order.
destination_row lock_destination(session& link, std::string_view name);

/// A row of `mailroom_chunks` less its bytes: messages at consecutive positions, packed.
struct chunk {
  position first = 0;
  position last = 0;
  std::int64_t offset = 0; // Bytes sent to the destination before it.
  std::int64_t size = 0;
  std::int64_t specials = 0;
  std::int64_t stored_at = 0;

  std::int64_t count() const { return last - first + 1; }
};

#define CHUNK_COLUMNS "first_position, last_position, byte_offset, byte_size, specials, stored_at"
/// From a row that starts with those columns.
chunk read_chunk(const row& found);

using chunk_visitor = std::function<void(std::int64_t destination, const chunk&, position, record)>;
/// Visits the messages of the chunks that end in some ranges: each a destination and two positions.
/// In the place of one that is damaged comes one that is marked so.
void read_chunks(session& link, std::span<const value> ranges, const chunk_visitor& visit);

/// The messages of one destination. Trimming and removal leave gaps between positions.
class chunk_log {
public:
  using visitor = std::function<void(position, record)>;
  enum class having { any, specials, ordinaries };

  chunk_log(session& link, std::int64_t destination) : link_{link}, destination_{destination} {}

  void append(destination_row& locked, std::span<const record> records);

  /// The first chunks that overlap [from, end): enough to fill the credit, or fewer.
  std::vector<chunk> chunks(position from, position end, transports::credit enough,
                            having kind = having::any) const;
  /// The chunks that hold any of the positions, which must rise.
  std::vector<chunk> chunks_holding(std::span<const position> wanted) const;
  /// The first position stored at or after a time.
  std::optional<position> first_since(std::int64_t time) const;

  /// Visits every message of the chunks, in order.
  void read(std::span<const chunk> chunks, const visitor& visit) const;
  /// The bytes sent before a position, and the first position with that many before it.
  std::int64_t offset_of(const chunk& holder, position wanted) const;
  position first_from_offset(const chunk& holder, std::int64_t wanted) const;
  /// Drops from the chunks the messages that are not to be kept, and returns how many.
  std::int64_t thin(std::span<const chunk> chunks, const std::function<bool(position)>& keep);

private:
  class writer;

  session& link_;
  std::int64_t destination_;
};

/// The chunk that holds a position, among chunks in order, or null.
const chunk* chunk_at(std::span<const chunk> chunks, position wanted);

} // namespace mailroom::sql
