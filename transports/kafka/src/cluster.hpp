#pragma once

#include "group/member.hpp"

#include <list>

namespace mailroom::kafka {

/// What the connections of one transport share: above all the members, so that receipts and
/// partitions outlive any one connection.
class cluster {
public:
  cluster(const url& address, const settings& from) : options_{address, from} {}
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;
  ~cluster();

  const options& settings() const { return options_; }

  using waker_place = std::list<transports::waker>::iterator;
  waker_place add_waker(transports::waker wake);
  void remove_waker(waker_place place);

  using listener = std::shared_ptr<const transports::subscription>;
  /// Null if it has none.
  std::shared_ptr<member> member_of(const listener& which);
  std::shared_ptr<member> join(const listener& which);
  /// Has those leave that match. It waits for them no longer than the deadline.
  void dismiss(const std::function<bool(const member&)>& matches, instant deadline);
  /// Those whose listeners are still there.
  std::vector<std::shared_ptr<member>> members();
  void wake(const std::string& destination);

  /// Where a temporary group starts, which only this process knows.
  bool has_watch(const transports::group_spec& group);
  void add_watch(const transports::group_spec& group, offsets starts);
  bool remove_watch(std::string_view destination, std::string_view group);

  /// True once a lease.
  bool is_sweep_due();

private:
  const options options_;
  std::mutex wakers_mutex_;
  std::list<transports::waker> wakers_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, offsets> watches_;
  instant sweep_at_{};
  std::vector<std::shared_ptr<member>> leaving_;
  std::map<std::weak_ptr<const transports::subscription>, std::shared_ptr<member>,
           std::owner_less<>>
      members_;
};

std::unique_ptr<transports::connection> connect(cluster& to, instant deadline,
                                                transports::waker wake);

/// Throws usage_error for a message that, or whose dead letter, would be over the limit.
void check_size(const message& outgoing, std::size_t limit, std::string_view limit_name);

} // namespace mailroom::kafka
