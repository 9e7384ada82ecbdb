#pragma once

#include "messaging/dispatcher.hpp"

namespace mailroom::detail {

/// Holds the dispatcher's lock, and on release wakes whoever the changes concern. A woken worker
/// wakes the next, so no more of them stir than there is work for.
class dispatcher::waking_lock {
public:
  explicit waking_lock(dispatcher& owner) : owner_{owner} { owner_.mutex_.lock(); }
  waking_lock(const waking_lock&) = delete;
  waking_lock& operator=(const waking_lock&) = delete;

  ~waking_lock() {
    int worker = -1;
    if (!owner_.idle_workers_.empty() && owner_.queue_.queued() > 0 && owner_.may_start()) {
      worker = owner_.idle_workers_.back();
      owner_.idle_workers_.pop_back();
    }
    const bool listener = owner_.has_news_ && owner_.wake_.listener && !owner_.listener_woken_;
    owner_.listener_woken_ = owner_.listener_woken_ || listener;
    owner_.mutex_.unlock();

    if (worker >= 0)
      owner_.wake_.worker(worker);
    if (listener)
      owner_.wake_.listener();
  }

private:
  dispatcher& owner_;
};

} // namespace mailroom::detail
