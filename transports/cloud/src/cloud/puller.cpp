#include "cloud/puller.hpp"

#include <algorithm>
#include <condition_variable>

namespace mailroom::cloud {

using namespace std::chrono_literals;

struct puller::flight {
  std::string queue;
  std::size_t asked;
  cloud::poll poll;
  instant started = steady_now();
  instant ended{};
  std::optional<http::reply> reply{};
};

/// What the polls need, which may outlive their puller by a moment.
struct puller::landing {
  std::function<void()> on_reply;
  std::mutex mutex{};
  std::condition_variable landed{};
};

puller::puller(service& remote, std::string destination, seconds lease,
               std::function<void()> on_reply)
    : remote_{remote}, destination_{std::move(destination)}, lease_{lease},
      landing_{std::make_shared<landing>()} {
  landing_->on_reply = std::move(on_reply);
}

puller::~puller() {
  stop_.request_stop();
}

void puller::use(const std::vector<std::string>& queues) {
  misses_queue_ = false;
  std::erase_if(sources_, [&](auto& old) { return std::ranges::count(queues, old.first) == 0; });
  for (const auto& queue : queues)
    sources_.try_emplace(queue);
}

void puller::ask_for(transports::credit wanted, instant by) {
  const auto limits = remote_.limits();
  const auto most =
      std::min(wanted.messages, std::max<std::size_t>(wanted.bytes / message_size_, 1));
  for (auto& [queue, from] : sources_) {
    if (from.failed && most > 0) {
      flight trial{queue, 1, remote_.poll(queue, 1, patience::none, lease_)};
      const auto got = remote_.gateway().ask(trial.poll.call, by);
      trial.ended = steady_now();
      early_.push_back(land(trial, got));
      got.value();
    }

    std::size_t polls = 0;
    std::size_t left = most;
    for (const auto& next : polls_) {
      if (next->queue == queue) {
        ++polls;
        left -= std::min(left, next->asked);
      }
    }
    // Requests are paid for, so a small one is made only if there is no other.
    const auto worthwhile = std::min<std::size_t>(limits.poll_size, 200);
    for (; polls < from.width && left >= (polls == 0 ? 1 : worthwhile) &&
           steady_now() >= from.rests_until;
         ++polls) {
      const auto asked = std::min(left, limits.poll_size);
      start(queue, asked, from.idle ? patience::idle : patience::brief, by);
      left -= asked;
    }
  }
}

void puller::start(const std::string& queue, std::size_t most, patience waits, instant by) {
  // A service may go on with a poll that its client has left. What that takes is soon back.
  const auto hide_for = waits == patience::idle ? std::min(lease_, 10s) : lease_;
  auto started =
      std::make_shared<flight>(flight{queue, most, remote_.poll(queue, most, waits, hide_for)});
  remote_.gateway().start(
      started->poll.call, by,
      [started, home = landing_](http::reply got) {
        {
          const std::lock_guard lock{home->mutex};
          started->ended = steady_now();
          started->reply = std::move(got);
        }
        home->landed.notify_all();
        home->on_reply();
      },
      stop_.get_token());
  polls_.push_back(std::move(started));
}

delivered puller::land(const flight& ended, const answer& got) {
  auto parcels = remote_.parcels_in(got.fields, destination_);
  misses_queue_ = misses_queue_ || got.trouble == trouble::missing;
  if (const auto found = sources_.find(ended.queue); found != sources_.end()) {
    auto& from = found->second;
    const bool full = parcels.size() >= std::min<std::size_t>(ended.asked, 10);
    from.width = full ? std::min(from.width + 1, remote_.limits().most_polls)
                      : (parcels.empty() ? 1 : (from.width + 1) / 2);
    from.failed = !got;
    from.idle = parcels.empty();
    // A service may answer at once that it has nothing.
    const bool in_vain = parcels.empty() && ended.reply && ended.reply->ok();
    from.rests_until = in_vain ? ended.started + 250ms : instant{};
  }
  if (!parcels.empty())
    message_size_ = 1;
  for (const auto& next : parcels)
    message_size_ = std::max(message_size_, next.body.packed().size());

  // The service hid them shortly before its reply, however long it had waited.
  const auto hides_for = ended.poll.hides_for;
  const auto shortly = std::max(duration{hides_for} / 20, remote_.gateway().round_trip() * 2);
  return {ended.queue, std::move(parcels),
          std::max(ended.started, ended.ended - shortly) + hides_for, hides_for > lease_};
}

std::vector<delivered> puller::collect() {
  std::vector<std::shared_ptr<flight>> ended;
  {
    const std::lock_guard lock{landing_->mutex};
    polls_.remove_if([&](const auto& next) { return next->reply && ended.emplace_back(next); });
  }
  std::ranges::sort(ended, {}, &flight::ended);
  auto arrived = std::exchange(early_, {});
  for (const auto& next : ended)
    if (const auto& reply = next->reply)
      arrived.push_back(land(*next, remote_.gateway().read(next->poll.call, *reply)));
  return arrived;
}

void puller::stop() {
  if (polls_.empty())
    return;
  const auto all_ended = [this] {
    return std::ranges::all_of(polls_, [](const auto& next) { return next->reply.has_value(); });
  };
  // Messages in a reply that is cut off stay hidden, so a poll that has found some gets its time.
  const auto grace = std::min<duration>(100ms + remote_.gateway().round_trip() * 4, 1s);
  std::unique_lock lock{landing_->mutex};
  landing_->landed.wait_until(lock, polls_.back()->started + grace, all_ended);
  std::exchange(stop_, {}).request_stop();
  landing_->landed.wait(lock, all_ended);
}

std::optional<instant> puller::rests_until() const {
  std::optional<instant> soonest;
  for (const auto& [queue, from] : sources_) {
    const auto& name = queue;
    if (std::ranges::none_of(polls_, [&](const auto& next) { return next->queue == name; }))
      soonest = std::min(soonest.value_or(from.rests_until), from.rests_until);
  }
  return soonest;
}

} // namespace mailroom::cloud
