#pragma once

#include "connections/group_roster.hpp"
#include "connections/link.hpp"

#include <list>
#include <optional>
#include <set>

namespace mailroom::detail {

/// The groups that a receiver leaves out because the broker would not declare them. They are tried
/// again on a link of their own, since a refusal costs the link that the other listeners share.
class refused_groups {
public:
  refused_groups(consumer_opener open, const group_roster& roster, duration timeout);

  bool empty() const { return cohorts_.empty(); }
  bool has(const group_roster::member& sought) const { return members_.contains(sought); }
  /// Names a group and why it is refused. Not for when there is none.
  const std::string& cause() const { return cohorts_.front().cause; }
  instant retry_at() const;

  /// One or more of these made a call fail.
  void set_aside(std::span<const group_roster::entry> suspects, const std::string& cause);
  /// Declares them one at a time, until one fails. Returns the destinations to be read again.
  std::vector<std::string> try_again();

private:
  /// The groups of a destination that started together. None may be read before all are declared.
  struct cohort {
    std::vector<group_roster::member> members;
    std::string cause;
    bool tried_alone = false;
  };

  bool declare(cohort& tried);

  consumer_opener open_;
  const group_roster& roster_;
  duration timeout_;
  std::optional<link<transports::consumer>> link_;
  instant retry_at_{};
  std::list<cohort> cohorts_; // Those not yet tried alone come first.
  std::set<group_roster::member> members_;
};

} // namespace mailroom::detail
