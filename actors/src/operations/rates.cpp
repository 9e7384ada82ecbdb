#include "operations/rates.hpp"

#include "operations/figures.hpp"

#include <numeric>
#include <span>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration rate_window = 5s;
constexpr duration silence_ends_rates = 20s;

flows counts_of(const instance_report& instance) {
  flows counts;
  for (const auto& next : instance.senders)
    counts[{next.destination, ""}].sent = static_cast<double>(next.sent);
  for (const auto& next : instance.listeners) {
    auto& counted = counts[{next.destination, next.group}];
    counted.handled = static_cast<double>(next.stats.handled);
    counted.failed = static_cast<double>(next.stats.retried + next.stats.dead);
    counted.handler_ms = std::chrono::duration<double, std::milli>{next.times.total}.count();
    std::ranges::copy(next.times.calls, counted.calls.begin());
  }
  return counts;
}

void add_rise(flow& rates, const flow& before, const flow& after, double seconds) {
  const auto rise = [&](double from, double to) { return std::max(to - from, 0.0) / seconds; };
  for (const auto count : {&flow::sent, &flow::handled, &flow::failed, &flow::handler_ms})
    rates.*count += rise(before.*count, after.*count);
  for (std::size_t at = 0; at < rates.calls.size(); ++at)
    rates.calls.at(at) += rise(before.calls.at(at), after.calls.at(at));
}

} // namespace

double flow::all_calls() const {
  return std::accumulate(calls.begin(), calls.end(), 0.0);
}

std::optional<double> flow::mean_ms() const {
  return all_calls() > 0 ? std::optional{handler_ms / all_calls()} : std::nullopt;
}

std::optional<double> flow::quantile_ms(double quantile) const {
  auto rank = quantile * all_calls();
  if (rank <= 0)
    return std::nullopt;
  double lower = 0;
  for (std::size_t at = 0; at < handler_times::bounds_us.size(); ++at) {
    const auto upper = static_cast<double>(handler_times::bounds_us.at(at)) / 1000;
    if (rank <= calls.at(at))
      return lower + (upper - lower) * rank / calls.at(at);
    rank -= calls.at(at);
    lower = upper;
  }
  return lower;
}

flows rate_meter::measure(const std::vector<instance_report>& instances, instant now) {
  auto earlier = std::exchange(readings_, {});
  flows rates;
  for (const auto& instance : instances) {
    auto& kept = readings_[instance.id] = std::move(earlier[instance.id]);
    // Its clock has been set back, or the last reading is from another time of watching.
    if (!kept.empty() && (instance.reported < kept.back().reported ||
                          instance.reported > kept.back().reported + 2min))
      kept.clear();
    if (kept.empty() || instance.reported > kept.back().reported)
      kept.push_back({instance.reported, now, counts_of(instance)});
    while (kept.size() > 2 && instance.reported - kept[1].reported >= rate_window)
      kept.pop_front();
    if (kept.size() < 2 || now - kept.back().heard > silence_ends_rates)
      continue;
    const std::chrono::duration<double> span = kept.back().reported - kept.front().reported;
    for (const auto& [name, counts] : kept.back().counts)
      add_rise(rates[name], kept.front().counts[name], counts, span.count());
  }
  return rates;
}

void flow_history::add(timestamp time, std::optional<std::vector<history_point>> points) {
  constexpr std::size_t most_points = 250'000;
  constexpr std::size_t most_frames = 1000;
  const auto size_of = [](const frame& one) { return one.points ? one.points->size() : 0; };
  points_ += size_of(frames_.emplace_back(frame{time, std::move(points)}));
  while (frames_.size() > 1 && (points_ > most_points || frames_.size() > most_frames ||
                                frames_.front().time < time - 15min)) {
    points_ -= size_of(frames_.front());
    frames_.pop_front();
  }
}

std::string flow_history::json(std::string_view destination, std::string_view group) const {
  const std::hash<std::string_view> hash;
  const auto wanted_destination = hash(destination);
  const auto wanted_group = hash(group);
  constexpr std::array names{"backlog", "oldest_ms", "handled_rate", "failed_rate", "handler_ms"};
  boost::json::array times;
  std::array<boost::json::array, names.size()> series;
  for (const auto& [time, points] : frames_) {
    std::array<double, names.size()> sums{};
    auto& [backlog, oldest_ms, handled, failed, handler_ms] = sums;
    double calls = 0;
    for (const auto& next : points ? std::span{*points} : std::span<const history_point>{}) {
      if ((!destination.empty() && next.destination != wanted_destination) ||
          (!group.empty() && next.group != wanted_group))
        continue;
      backlog += next.backlog;
      oldest_ms = std::isnan(next.oldest_ms) ? NAN : std::max<double>(oldest_ms, next.oldest_ms);
      handled += next.handled;
      failed += next.failed;
      handler_ms += next.handler_ms;
      calls += next.calls;
    }
    handler_ms = calls > 0 ? handler_ms / calls : NAN;
    times.push_back(figure(time));
    for (std::size_t at = 0; at < sums.size(); ++at)
      series.at(at).push_back(points && !std::isnan(sums.at(at)) ? figure(sums.at(at)) : nullptr);
  }
  boost::json::object all{{"times", std::move(times)}};
  for (std::size_t at = 0; at < names.size(); ++at)
    all[names.at(at)] = std::move(series.at(at));
  return boost::json::serialize(all) + '\n';
}

} // namespace mailroom::detail
