#include "fleet/roll_call.hpp"

#include "connections/link.hpp"
#include "fleet/records.hpp"
#include "messaging/dispatcher.hpp"
#include "runtime.hpp"

#include <mailroom/delivery.hpp>
#include <mailroom/detail/send_call.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

/// A request stands for this many readings of the board, and is renewed after half of them.
constexpr int readings_asked = 60;
constexpr int reports_missed_by_the_dead = 4;
constexpr std::size_t most_instances = 10'000;

} // namespace

std::vector<instance_report> roll_call::present() {
  const std::lock_guard lock{mutex_};
  if (stopped_ || owner_.failed())
    return {};
  if (!actor_.wake)
    actor_ =
        start_chore(owner_.tree(), {"connections", "roll-call", 2 * owner_.admin.timeout() + 1s,
                                    [this] { return step(); }});
  if (!std::exchange(is_wanted_, true))
    actor_.wake();
  drop_silent();
  std::vector<instance_report> reports;
  for (const auto& [id, last] : heard_)
    if (!last.is_gone)
      reports.push_back(last.report);
  return reports;
}

instant roll_call::step() {
  std::unique_lock lock{mutex_};
  if (stopped_ || !is_wanted_)
    return instant::max();
  if (steady_now() < renew_at_)
    return renew_at_;
  is_wanted_ = false;
  lock.unlock();

  const auto pace = owner_.fleet.pace();
  auto wait = pace * readings_asked / 2;
  try {
    if (!channel_)
      open_channel();
    const auto until = wall_now() + pace * readings_asked;
    post({until}, owner_.admin.timeout());
    asked_until_ = until;
  } catch (const std::exception& failure) {
    const bool passes = is_passing(std::current_exception());
    wait = passes ? pace : wait;
    const auto line = fmt::format("other instances cannot be shown: {}", failure.what());
    if (!passes && !std::exchange(has_warned_, true))
      log::warn(line);
    else
      log::debug(line);
  }
  lock.lock();
  renew_at_ = steady_now() + wait;
  return renew_at_;
}

void roll_call::post(notice request, duration within) {
  owner_.fleet.post(std::string{ask_prefix} + channel_->terms().group().destination, request,
                    within);
}

/// It is declared on a link of its own first, so that a refusal troubles no listener.
void roll_call::open_channel() {
  auto work = std::make_shared<dispatcher>(
      listener_terms{fmt::format("{}{}", reply_channel_prefix, id_source{}.next()),
                     {.watch = true},
                     1,
                     owner_.settings,
                     owner_.capabilities});
  const auto by = steady_now() + owner_.admin.timeout();
  const auto broker = owner_.connect(by);
  broker->set_deadline(by);
  broker->declare({&work->terms().group(), 1});
  owner_.add_own_listener(
      work, [this](handling& call) { accept(call.message().payload()); }, "reports");
  channel_ = std::move(work);
}

void roll_call::accept(std::string_view record) {
  std::optional<bulletin> arrived;
  try {
    arrived = bulletin_in(record);
  } catch (const needs_repair& cause) {
    log::debug(cause.what());
  }
  if (!arrived)
    return;
  const std::lock_guard lock{mutex_};
  if (steady_now() >= drop_at_)
    drop_silent();
  auto& [report, is_last] = *arrived;
  if (heard_.size() >= most_instances && !heard_.contains(report.id))
    return;
  // Reports may overtake each other.
  auto& last = heard_[report.id];
  last.good_until =
      steady_now() + report_interval(owner_.fleet.pace()) * reports_missed_by_the_dead;
  last.is_gone = last.is_gone || is_last;
  if (report.reported >= last.report.reported)
    last.report = std::move(report);
}

void roll_call::drop_silent() {
  const auto now = steady_now();
  drop_at_ = now + 1s;
  std::erase_if(heard_, [now](const auto& next) { return next.second.good_until < now; });
}

void roll_call::stop() {
  std::unique_lock lock{mutex_};
  if (std::exchange(stopped_, true) || !actor_.retire)
    return;
  lock.unlock();
  actor_.retire().wait();
  if (!channel_)
    return;
  try {
    if (asked_until_ > wall_now() && owner_.tree().health().up())
      post({asked_until_, false}, 3s);
  } catch (const error& cause) {
    log::debug(cause.what()); // It lapses.
  }
  channel_->stop(1s);
  if (!owner_.failed())
    channel_->wait_until_stopped();
}

} // namespace mailroom::detail
