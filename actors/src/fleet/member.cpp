#include "fleet/member.hpp"

#include "connections/link.hpp"
#include "fleet/records.hpp"
#include "messaging/compression.hpp"
#include "runtime.hpp"
#include "state/names.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view pause_prefix = "pause:";

/// Names may hold colons, so the destination comes after its length.
std::string pause_subject(std::string_view destination, std::string_view group) {
  return fmt::format("{}{}:{}:{}", pause_prefix, destination.size(), destination, group);
}

std::optional<paused_group> pause_in(const notices::value_type& posted) {
  const auto& [subject, notice] = posted;
  if (!notice.stands || !subject.starts_with(pause_prefix))
    return std::nullopt;
  const auto start = subject.find(':', pause_prefix.size()) + 1;
  const auto size = std::strtoul(subject.c_str() + pause_prefix.size(), nullptr, 10);
  if (start == 0 || size >= subject.size() - start)
    return std::nullopt;
  return paused_group{subject.substr(start, size), subject.substr(start + size + 1), notice.time};
}

/// A call of the actor's may hold up the first handler, or the end of the process.
constexpr duration longest_call = 5s;
/// How long listeners wait to learn what is paused, while their own links are good.
constexpr duration time_to_learn = 2s;
constexpr std::size_t most_askers = 16;

} // namespace

fleet_member::fleet_member(runtime& owner, transports::transport& broker, const settings& from)
    : owner_{owner}, broker_{broker}, enabled_{from.flag("mailroom.fleet.enabled")},
      timeout_{from.time("mailroom.messaging.timeout")}, desk_{open_noticeboard(broker, false)},
      outlet_{quiet_link_to(broker)} {}

void fleet_member::start() {
  const std::lock_guard lock{mutex_};
  if (!enabled_ || leaving_)
    return;
  board_ = open_noticeboard(broker_, true);
  learn_by_ = steady_now() + time_to_learn;
  actor_ = start_chore(owner_.tree(), {"connections", "fleet", 2 * longest_call + timeout_,
                                       [this] { return step(); }});
}

void fleet_member::stop() {
  std::unique_lock lock{mutex_};
  if (leaving_.exchange(true) || !actor_.wake)
    return;
  lock.unlock();
  const auto left = left_.get_future();
  actor_.wake();
  if (is_asked_)
    left.wait_for(500ms);
  actor_.retire();
}

bool fleet_member::holds(const transports::group_spec& group) {
  const std::lock_guard lock{mutex_};
  return !group.temporary &&
         (learning_ || paused_.contains(pause_subject(group.destination, group.name)));
}

bool fleet_member::is_learning() {
  const std::lock_guard lock{mutex_};
  return learning_;
}

void fleet_member::post(const std::string& subject, notice posted, duration within) {
  const auto by = steady_now() + within;
  const std::lock_guard lock{desk_mutex_};
  desk_->post(subject, posted, by);
}

void fleet_member::order(const std::string& destination, const std::string& group, bool paused) {
  const auto subject = pause_subject(destination, group);
  post(subject, {wall_now(), paused}, timeout_);
  if (!enabled_)
    return;
  {
    const std::lock_guard lock{mutex_};
    ++orders_;
    if (paused)
      paused_.insert(subject);
    else
      paused_.erase(subject);
  }
  owner_.obey_fleet();
}

std::vector<paused_group> fleet_member::paused() {
  const auto by = steady_now() + timeout_;
  const std::lock_guard lock{desk_mutex_};
  std::vector<paused_group> all;
  for (const auto& posted : desk_->read(by))
    if (auto found = pause_in(posted))
      all.push_back(std::move(*found));
  std::ranges::sort(all, {}, [](const auto& it) { return std::tie(it.destination, it.group); });
  return all;
}

instant fleet_member::deadline() const {
  return steady_now() + std::min(timeout_, longest_call);
}

instant fleet_member::step() {
  std::erase_if(askers_, [now = wall_now()](const auto& asker) { return asker.second < now; });
  if (leaving_) {
    if (board_) {
      if (failures_ == 0)
        report(true);
      left_.set_value();
      board_.reset();
      outlet_.close();
    }
    return instant::max();
  }
  // Nothing that it could learn matters to an app that drains.
  const bool looks = !owner_.stop_requested();
  if (looks && steady_now() >= look_at_)
    look();
  is_asked_ = !askers_.empty();
  if (askers_.empty()) {
    outlet_.close();
    return looks ? look_at_ : instant::max();
  }
  if (steady_now() >= report_at_ && !leaving_) {
    report_at_ = steady_now() + report_interval(pace());
    report(false);
    look_at_unsent();
  }
  return looks ? std::min(look_at_, report_at_) : report_at_;
}

void fleet_member::look() {
  std::unique_lock lock{mutex_};
  const auto orders_before = orders_;
  lock.unlock();
  notices board;
  try {
    board = board_->read(deadline());
  } catch (const std::exception&) {
    return note_failure(std::current_exception());
  }
  failures_ = 0;
  // Apps that started together drift apart, since some boards show themselves to one at a time.
  look_at_ = steady_now() + backoff{.first = pace(), .most = pace()}.after(1);

  std::set<std::string> paused;
  std::map<std::string, timestamp> askers;
  for (const auto& posted : board) {
    if (pause_in(posted)) {
      paused.insert(posted.first);
    } else if (posted.second.stands && posted.first.starts_with(ask_prefix) &&
               !has_lapsed(posted, wall_now())) {
      auto channel = posted.first.substr(ask_prefix.size());
      if (!is_reply_channel(channel))
        continue;
      if (!askers_.contains(channel))
        report_at_ = {};
      askers.emplace(std::move(channel), posted.second.time);
    }
  }
  // Those that were renewed longest ago have most likely gone.
  while (askers.size() > most_askers)
    askers.erase(std::ranges::min_element(askers, {}, [](const auto& it) { return it.second; }));
  askers_ = std::move(askers);

  lock.lock();
  if (orders_ != orders_before) {
    look_at_ = {};
    return;
  }
  const bool changes = std::exchange(learning_, false) || paused != paused_;
  paused_ = std::move(paused);
  lock.unlock();
  if (changes)
    owner_.obey_fleet();
}

/// What is paused stays so.
void fleet_member::note_failure(const std::exception_ptr& failure) {
  const auto components = owner_.tree().health().components;
  const bool broker_is_down = std::ranges::any_of(components, [](const component& next) {
    return next.path == "connections/admin" && next.state != condition::up;
  });
  const bool is_starting = owner_.phase() == app_phase::starting;
  const bool passes = is_passing(failure);
  ++failures_;
  // Others tell of an outage, and of a broker that refuses the app altogether.
  if (!passes && failures_ > 1 && !is_starting && owner_.tree().health().up() &&
      !std::exchange(has_warned_, true))
    log::warn(fmt::format("this app cannot be paused or seen from elsewhere; let it read the "
                          "fleet's notices, or set mailroom.fleet.enabled=false: {}",
                          text_of(failure)));
  else
    log::debug(fmt::format("cannot read the fleet's notices: {}", text_of(failure)));

  // While the broker is down, to wait costs the listeners nothing.
  if (broker_is_down || is_starting)
    learn_by_ = steady_now() + time_to_learn;
  std::unique_lock lock{mutex_};
  if (learning_ && passes && steady_now() < learn_by_) {
    look_at_ = steady_now() + backoff{.first = 20ms, .most = 500ms}.after(failures_);
    return;
  }
  look_at_ =
      steady_now() + backoff{.first = pace(), .most = pace() * (passes ? 2 : 30)}.after(failures_);
  const bool was_learning = std::exchange(learning_, false);
  lock.unlock();
  if (was_learning)
    owner_.obey_fleet();
}

void fleet_member::report(bool is_last) {
  if (askers_.empty())
    return;
  const auto record = record_of(bulletin{owner_.report(), is_last});
  const auto by = is_last ? steady_now() + 1s : deadline();
  std::string scratch;
  for (const auto& [channel, until] : askers_) {
    message_builder builder{channel};
    const auto sent =
        build_compressed(builder, {.id = random_token(8), .payload = record}, scratch);
    try {
      outlet_.use(by, [&](transports::connection& broker) { publish_one(broker, sent); });
    } catch (const error& cause) {
      log::debug(fmt::format("cannot report to the fleet: {}", cause.what()));
    }
  }
}

/// Each look takes a connection of its own, so they are few.
void fleet_member::look_at_unsent() {
  if (steady_now() < look_at_unsent_at_)
    return;
  look_at_unsent_at_ = steady_now() + 10s;
  try {
    if (owner_.spool)
      owner_.spool->forwarder.status();
    // A database that is silent must not silence the reports which tell of that.
    if (owner_.tree().health().up() && owner_.database.may_hold_messages())
      owner_.database.outbox().status();
  } catch (const error& cause) {
    log::debug(cause.what());
  }
}

} // namespace mailroom::detail
