#include "poller.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <algorithm>

namespace mailroom::sql {

using namespace std::chrono_literals;

void poller::local_sends::note() {
  {
    const std::lock_guard lock{mutex};
    ++count;
  }
  changed.notify_all();
}

poller::poller(database& engine, local_sends& sends, transports::waker wake, duration timeout)
    : engine_{engine}, sends_{sends}, wake_{std::move(wake)}, timeout_{timeout},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void poller::watch(const std::string& destination) {
  std::unique_lock lock{mutex_};
  if (seen_.try_emplace(destination).second) {
    lock.unlock();
    sends_.note();
  }
}

void poller::run(const std::stop_token& stop) {
  auto changed_at = steady_now();
  for (std::uint64_t sends_seen = 0; !stop.stop_requested();) {
    const auto began = steady_now();
    std::chrono::nanoseconds wait = 1s;
    try {
      if (!link_)
        link_ = engine_.open(began + timeout_, {}, purpose::ours);
      const auto asked_at = steady_now();
      if (look())
        changed_at = began;
      // However slow the query, it takes only a small share of the server's time.
      wait = std::clamp<std::chrono::nanoseconds>(
          std::max((began - changed_at) / 16, (steady_now() - asked_at) * 4), 1ms, 100ms);
    } catch (const error& failure) {
      // The connection that fetches reports the outage.
      log::debug(failure.what());
      link_.reset();
    }
    std::unique_lock lock{sends_.mutex};
    sends_.changed.wait_for(lock, stop, wait, [&] { return link_ && sends_.count != sends_seen; });
    sends_seen = sends_.count;
  }
}

/// True if anything watched has changed.
bool poller::look() {
  std::map<std::string, std::uint64_t, std::less<>> states;
  link_->set_deadline(steady_now() + timeout_);
  // Both only ever rise: one with each send, the other whenever messages become ready.
  link_->run("SELECT d.name, d.next_position, g.next_slice FROM mailroom_destinations d "
             "JOIN mailroom_groups g ON g.destination_id = d.id",
             {}, [&](const row& found) {
               states[std::string{found.bytes(0)}] +=
                   static_cast<std::uint64_t>(found.integer(1) + found.integer(2));
             });

  const std::lock_guard lock{mutex_};
  bool changed = false;
  for (auto& [destination, seen] : seen_) {
    if (const auto state = states[destination]; std::exchange(seen, state) != state) {
      wake_(destination);
      changed = true;
    }
  }
  return changed;
}

} // namespace mailroom::sql
