#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace mailroom {

namespace detail {
class scheduled_job;
}

/// A cron expression of five or six fields, in a time zone.
class cron {
public:
  /// Throws usage_error, which names the field. An empty zone is UTC.
  explicit cron(std::string_view expression, std::string_view zone = {});

  /// The first firing after that time.
  timestamp next(timestamp after) const;
  /// RFC 3339, with the zone's offset.
  std::string format(timestamp time) const;

private:
  struct rules;
  std::shared_ptr<const rules> rules_;
};

/// What becomes of firings that passed while no replica could run them.
enum class missed_firings {
  run_latest,
  skip, // Unless it can still begin within `tolerance`.
  run_all,
};

/// It takes one of `cron`, `every` and `delay`.
struct schedule_options {
  std::string cron{};
  std::string zone{};              // Of `cron`. UTC if empty.
  std::optional<duration> every{}; // From one firing to the next.
  std::optional<duration> delay{}; // From the end of a run to the next.
  bool on_every_replica = false;
  missed_firings missed = missed_firings::run_latest;
  duration tolerance{5000};
};

struct firing {
  timestamp time; // When it was due: the same on every replica.
  /// Fires near the end of a shutdown, and when another replica may begin the next run.
  std::stop_token stop_token;
};

/// A handle for any thread. The schedule runs on when its handles are gone.
class schedule {
public:
  schedule() = default;
  explicit schedule(std::shared_ptr<detail::scheduled_job> job) : job_{std::move(job)} {}

  /// Ends it on this replica as a shutdown would, and waits for that unless a handler or a
  /// schedule is the caller.
  void stop() const;

private:
  std::shared_ptr<detail::scheduled_job> job_;
};

} // namespace mailroom
