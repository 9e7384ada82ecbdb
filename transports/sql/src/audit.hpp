#pragma once

#include <mailroom/sql/database.hpp>

namespace mailroom::sql {

/// Reads through all slices, a page at a time, for the damage that hides a row from every claim.
class audit {
public:
  explicit audit(duration lease) : lease_{lease} {}

  /// Does nothing unless a page is due.
  void step(session& link);

private:
  duration lease_;
  instant due_at_{};
  // The last row seen.
  std::int64_t group_ = 0;
  std::int64_t slice_ = 0;
};

} // namespace mailroom::sql
