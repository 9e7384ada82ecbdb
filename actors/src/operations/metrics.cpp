#include "operations/metrics.hpp"

#include "operations/figures.hpp"

#include <prometheus/text_serializer.h>

#include <limits>
#include <map>

namespace mailroom::detail {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using metric_labels = std::vector<ClientMetric::Label>;

/// The app keeps its own counts, so each scrape copies them and a message costs nothing more.
class metric_sheet {
public:
  void counter(const char* name, const char* help, const metric_labels& labels,
               std::int64_t count) {
    add(name, help, MetricType::Counter, labels).counter.value = static_cast<double>(count);
  }

  /// What is not known is left out.
  void gauge(const char* name, const char* help, const metric_labels& labels,
             std::optional<std::int64_t> value) {
    if (value)
      add(name, help, MetricType::Gauge, labels).gauge.value = static_cast<double>(*value);
  }

  void seconds(const char* name, const char* help, const metric_labels& labels,
               std::optional<duration> time) {
    if (time)
      add(name, help, MetricType::Gauge, labels).gauge.value = in_seconds(*time);
  }

  void histogram(const char* name, const char* help, const metric_labels& labels,
                 const handler_times& times) {
    auto& made = add(name, help, MetricType::Histogram, labels).histogram;
    made.sample_sum = in_seconds(times.total);
    for (std::size_t at = 0; at < times.calls.size(); ++at) {
      made.sample_count += static_cast<std::uint64_t>(times.calls.at(at));
      made.bucket.push_back(
          {made.sample_count, at < handler_times::bounds_us.size()
                                  ? static_cast<double>(handler_times::bounds_us.at(at)) / 1e6
                                  : std::numeric_limits<double>::infinity()});
    }
  }

  std::string text() && {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_)
      all.push_back(std::move(family));
    return prometheus::TextSerializer{}.Serialize(all);
  }

private:
  static double in_seconds(std::chrono::duration<double> time) { return time.count(); }

  ClientMetric& add(const char* name, const char* help, MetricType type,
                    const metric_labels& labels) {
    auto& family = families_[name];
    if (family.metric.empty())
      family = {std::string{"mailroom_"} + name, help, type};
    return family.metric.emplace_back(ClientMetric{.label = labels});
  }

  std::map<std::string_view, prometheus::MetricFamily> families_;
};

metric_labels flow_labels(std::string_view destination, std::string_view group = {}) {
  metric_labels labels{{"destination", readable(destination)}};
  if (!group.empty())
    labels.push_back({"group", readable(group)});
  return labels;
}

void add_own_work(metric_sheet& sheet, const instance_report& self) {
  for (const auto& next : self.senders) {
    const auto labels = flow_labels(next.destination);
    sheet.counter("messages_sent_total", "Messages that the broker confirmed.", labels, next.sent);
    sheet.counter("send_failures_total", "Messages whose send failed.", labels, next.failed);
  }
  for (const auto& next : self.listeners) {
    const auto labels = flow_labels(next.destination, next.group);
    const auto& stats = next.stats;
    sheet.counter("messages_handled_total", "Messages acknowledged.", labels, stats.handled);
    sheet.counter("messages_retried_total", "Attempts set to be retried.", labels, stats.retried);
    sheet.counter("messages_dead_total", "Messages made dead letters.", labels, stats.dead);
    sheet.counter("messages_expired_total", "Messages that expired.", labels, stats.expired);
    sheet.counter("messages_duplicate_total", "Repeats dropped.", labels, stats.duplicates);
    sheet.gauge("handlers_running", "Messages in a handler, or deferred.", labels, next.running);
    sheet.gauge("workers", "The concurrency of this instance.", labels, next.concurrency);
    sheet.histogram("handler_duration_seconds", "Time in the handler.", labels, next.times);
  }
  for (const auto& next : self.schedules) {
    const metric_labels labels{{"schedule", readable(next.name)}};
    if (next.last)
      sheet.seconds("schedule_last_timestamp_seconds", "The last firing.", labels,
                    next.last->time_since_epoch());
    if (next.next)
      sheet.seconds("schedule_next_timestamp_seconds", "The next firing.", labels,
                    next.next->time_since_epoch());
    sheet.gauge("schedule_failed", "1 if its last run here threw.", labels,
                next.last_error.empty() ? 0 : 1);
  }
}

/// A listener's workers count as one component, so that concurrency adds no series.
void add_components(metric_sheet& sheet, const health& tree) {
  std::map<std::string, component> merged;
  for (const auto& next : tree.components) {
    auto& sum = merged[next.path.substr(0, next.path.rfind("/worker-"))];
    sum.state = std::max(sum.state, next.state);
    sum.restarts += next.restarts;
  }
  for (const auto& [path, sum] : merged) {
    const metric_labels labels{{"component", readable(path)}};
    sheet.gauge("component_up", "1 if it is up.", labels, sum.state == condition::up ? 1 : 0);
    sheet.counter("component_restarts_total", "Restarts by its supervisor.", labels, sum.restarts);
  }
}

void add_backlogs(metric_sheet& sheet, const status_report& status) {
  for (const auto& [kind, figures] :
       {std::pair{"outbox", status.unsent.outbox}, {"spool", status.unsent.spool}})
    if (figures) {
      const metric_labels labels{{"kind", kind}};
      sheet.gauge("unsent_messages", "Messages yet to reach the broker.", labels, figures->depth);
      sheet.seconds("unsent_oldest_age_seconds", "The age of the first.", labels, figures->oldest);
    }
  for (const auto& destination : status.destinations) {
    sheet.gauge("dead_letters", "Dead letters kept.", flow_labels(destination.name),
                destination.dead);
    for (const auto& group : destination.groups) {
      const auto labels = flow_labels(destination.name, group.name);
      sheet.gauge("messages_ready", "Messages that wait for a worker.", labels, group.ready);
      sheet.gauge("messages_in_flight", "Messages that are leased.", labels, group.in_flight);
      sheet.gauge("messages_waiting", "Messages in a retry's wait or a delay.", labels,
                  group.waiting);
      sheet.gauge("messages_lost", "Messages that the broker dropped unread.", labels, group.lost);
      sheet.seconds("oldest_message_age_seconds", "The age of the first ready or in flight.",
                    labels, group.oldest);
      sheet.gauge("group_paused", "1 if it is paused across the fleet.", labels,
                  status.is_paused(destination.name, group.name) ? 1 : 0);
    }
  }
}

} // namespace

std::string metrics_text(const instance_report& self, const status_report* status) {
  metric_sheet sheet;
  sheet.gauge("info", "Always 1.",
              {{"application", readable(self.application)}, {"version", self.version}}, 1);
  sheet.seconds("start_timestamp_seconds", "When the app was made.", {},
                self.started.time_since_epoch());
  sheet.gauge("broker_up", "1 if the broker told its backlogs when last asked.", {},
              status != nullptr && !status->outage ? 1 : 0);
  add_own_work(sheet, self);
  add_components(sheet, self.health);
  if (status != nullptr)
    add_backlogs(sheet, *status);
  return std::move(sheet).text();
}

} // namespace mailroom::detail
