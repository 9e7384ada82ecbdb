#pragma once

#include "messaging/dead_letter_walk.hpp"

#include <mailroom/http_server.hpp>

#include <map>

namespace mailroom::detail {

struct letter_name {
  std::string id;
  std::string group;    // That failed it.
  std::string digest{}; // Of its content, since a sender may use an id twice. Empty matches any.

  friend auto operator<=>(const letter_name&, const letter_name&) = default;
};

/// A dead letter must match each member that is not empty.
struct letter_query {
  std::string kind{};
  std::string search{};
  std::map<letter_name, std::size_t> named{}; // With how many of that name.
};

/// What the console makes of one walk through dead letters, in bounded memory.
class letter_job {
public:
  letter_job() = default;
  virtual ~letter_job() = default;
  letter_job(const letter_job&) = delete;
  letter_job& operator=(const letter_job&) = delete;

  /// Sees each as it is shown. True if it is to be replayed or purged.
  virtual bool visit(std::int64_t position, const message& letter) = 0;
  /// The rest of the walk can change nothing.
  virtual bool has_all() const { return false; }
  virtual std::optional<std::int64_t> position_of(const letter_name&) const { return {}; }
};

class letter_reading : public letter_job {
public:
  /// Of what has been seen so far.
  virtual http_response answer(bool is_complete) const = 0;
};

/// Counts them by their group and error, whatever numbers and ids that holds.
std::unique_ptr<letter_reading> error_survey();
/// Counts those that match, and keeps a page of them.
std::unique_ptr<letter_reading> letter_listing(letter_query query, std::size_t skip);
std::unique_ptr<letter_reading> letter_lookup(letter_name name);
/// Takes those that match.
std::unique_ptr<letter_job> letter_selection(letter_query query);

} // namespace mailroom::detail
