#pragma once

#include <mailroom/fleet.hpp>

#include <deque>
#include <map>

namespace mailroom::detail {

/// A destination, and one of its groups. What was sent to it has no group.
using flow_name = std::pair<std::string, std::string>;

/// Counts, or counts a second.
struct flow {
  double sent = 0;
  double handled = 0;
  double failed = 0;
  double handler_ms = 0;
  std::array<double, handler_times::bounds_us.size() + 1> calls{};

  double all_calls() const;
  std::optional<double> mean_ms() const;
  /// As Prometheus would reckon it from the buckets.
  std::optional<double> quantile_ms(double quantile) const;
};

using flows = std::map<flow_name, flow>;

/// Turns the counts of instances into the rates of the fleet. Each instance is compared only with
/// itself and by its own clock, so one that comes, goes or keeps another time causes no spike.
class rate_meter {
public:
  flows measure(const std::vector<instance_report>& instances, instant now);

private:
  struct reading {
    timestamp reported;
    instant heard;
    flows counts;
  };

  std::map<std::string, std::deque<reading>> readings_;
};

/// One group at one time. A figure that is not known is NaN.
struct history_point {
  std::size_t destination; // These two are hashes.
  std::size_t group;
  float backlog;
  float oldest_ms;
  float handled;
  float failed;
  float handler_ms;
  float calls;
};

/// The last quarter of an hour, or as much of it as fits in about 10 MB.
class flow_history {
public:
  /// With no points at all, the broker could not be seen.
  void add(timestamp time, std::optional<std::vector<history_point>> points);
  /// An empty name stands for all.
  std::string json(std::string_view destination, std::string_view group) const;

private:
  struct frame {
    timestamp time;
    std::optional<std::vector<history_point>> points;
  };

  std::deque<frame> frames_;
  std::size_t points_ = 0;
};

} // namespace mailroom::detail
