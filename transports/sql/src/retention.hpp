#pragma once

#include <mailroom/sql/database.hpp>

#include <set>

namespace mailroom::sql {

/// Drops the finished messages that are past the limits of age, count or size.
class retention {
public:
  explicit retention(const transports::terms& terms) : terms_{terms} {}

  /// Messages of the destination have been finished.
  void note(const std::string& destination) {
    (is_reply_channel(destination) ? to_visit_ : noted_).insert(destination);
  }
  /// One bounded step, in its own transaction. True if there is more to do.
  bool step(session& link);

private:
  bool trim(session& link, const std::string& name) const;

  const transports::terms& terms_;
  std::set<std::string> noted_;
  std::set<std::string> to_visit_;
  instant visit_all_at_{};
};

} // namespace mailroom::sql
