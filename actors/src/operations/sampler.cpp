#include "operations/sampler.hpp"

#include "connections/link.hpp"
#include "operations/metrics.hpp"
#include "runtime.hpp"

#include <mailroom/app.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration look_interval = 2s;
constexpr duration longest_rest = 30s;
constexpr duration stays_watched = 30s;
constexpr duration idle_link_closes = 90s;

} // namespace

sampler::sampler(app& owner, const answer_desk& desk)
    : app_{owner}, runtime_{*runtime_of(owner)}, desk_{desk},
      broker_{[this](instant deadline) { return runtime_.connect(deadline); }},
      view_{owner.instance_id()}, overview_{overview_json(view_, owner.settings())} {}

void sampler::start() {
  actor_ = start_console_chore(runtime_, "sampler", [this] { return step(); });
}

http_response sampler::overview() {
  const auto now = steady_now();
  const std::lock_guard lock{mutex_};
  // The page would take the age of the last one for an outage.
  if (watched_until_ < now)
    overview_ = overview_json({view_.served_by}, runtime_.settings);
  if (std::exchange(watched_until_, now + stays_watched) < now + look_interval)
    actor_.wake();
  return {200, fmt::format("{{\"now\":{},{}", wall_now().time_since_epoch().count(),
                           std::string_view{overview_}.substr(1))};
}

errand sampler::history(std::string destination, std::string group) {
  return {[this, destination = std::move(destination), group = std::move(group)] {
    const std::lock_guard lock{mutex_};
    return http_response{200, history_.json(destination, group)};
  }};
}

errand sampler::status() {
  auto has_looked = ask(urgent_rest);
  return {.answer =
              [this, has_looked] {
                if (!has_looked())
                  return http_error(503, "the broker is slow to tell its status; try again");
                const auto last = last_status();
                return http_response{last->outage ? 503 : 200, status_json(*last)};
              },
          .is_ready = has_looked,
          .patience = runtime_.admin.timeout() * 3};
}

errand sampler::metrics() {
  // The app's own counts matter most in an outage, so a scrape does not wait one out.
  return {.answer =
              [this] {
                return http_response{200, metrics_text(runtime_.report(), last_status().get()),
                                     "text/plain; version=0.0.4; charset=utf-8"};
              },
          .is_ready = ask(usual_rest),
          .patience = 2s};
}

std::function<bool()> sampler::ask(int rest) {
  const std::lock_guard lock{mutex_};
  rest_asked_ = std::min(rest_asked_.value_or(rest), rest);
  actor_.wake();
  return [this, wanted = begun_ + 1] {
    const std::lock_guard inner{mutex_};
    return ended_ >= wanted;
  };
}

std::shared_ptr<const status_report> sampler::last_status() {
  const std::lock_guard lock{mutex_};
  return status_;
}

instant sampler::rested(int rest) const {
  // An outage makes a look slow, and that is no load on the broker.
  if (status_ && status_->outage)
    return ended_at_ + std::min<instant::duration>(took_ * rest, look_interval);
  return ended_at_ + std::min<instant::duration>(took_ * rest, longest_rest);
}

instant sampler::step() {
  const auto began = steady_now();
  std::unique_lock lock{mutex_};
  const bool is_watched = began < watched_until_;
  const auto next_frame = shown_at_ + look_interval;
  const auto due = std::min(rest_asked_ ? rested(*rest_asked_) : instant::max(),
                            is_watched ? std::max(next_frame, rested(usual_rest)) : instant::max());
  // An app that is stopping must not wait for a broker that is away.
  if (runtime_.stop_requested() && status_ && status_->outage)
    return instant::max();
  if (due == instant::max()) {
    if (began < ended_at_ + idle_link_closes)
      return ended_at_ + idle_link_closes;
    lock.unlock();
    broker_.close();
  }
  if (began < due)
    return due;
  rest_asked_.reset();
  const auto number = ++begun_;
  lock.unlock();

  const auto seen = std::make_shared<const status_report>(look());
  lock.lock();
  status_ = seen;
  ended_ = number;
  lock.unlock();
  desk_.waker()();
  if (is_watched)
    show(*seen, began >= next_frame);

  lock.lock();
  ended_at_ = steady_now();
  took_ = ended_at_ - began;
  return ended_at_;
}

status_report sampler::look() {
  status_report report;
  try {
    report.unsent = app_.unsent();
    report.destinations = with_dead_counts(broker_.use(
        steady_now() + runtime_.admin.timeout(), [](auto& broker) { return broker.inspect({}); }));
  } catch (const std::exception&) {
    report.outage = std::current_exception();
    return report;
  }
  try {
    report.paused = fleet{app_}.paused();
  } catch (const error& cause) {
    log::outage(fmt::format("cannot tell which groups are paused: {}", cause.what()));
  }
  return report;
}

void sampler::show(const status_report& status, bool adds_history) {
  view_.error = status.outage ? text_of(status.outage) : "";
  if (!status.outage) {
    view_.status = status;
    view_.sampled = wall_now();
  }
  try {
    view_.instances = fleet{app_}.instances();
  } catch (const error& cause) {
    view_.instances = {runtime_.report()};
    if (view_.error.empty())
      view_.error = cause.what();
  }
  view_.rates = meter_.measure(view_.instances, steady_now());
  auto text = overview_json(view_, runtime_.settings);

  const std::lock_guard lock{mutex_};
  overview_ = std::move(text);
  if (!adds_history)
    return;
  // So that no line is drawn across the time when nobody looked.
  if (shown_at_ != instant{} && steady_now() > shown_at_ + 2 * longest_rest)
    history_.add(wall_now() - look_interval, std::nullopt);
  history_.add(wall_now(), status.outage ? std::nullopt : std::optional{history_points(view_)});
  shown_at_ = steady_now();
}

} // namespace mailroom::detail
