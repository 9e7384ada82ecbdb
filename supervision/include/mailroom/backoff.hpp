#pragma once

#include <mailroom/duration.hpp>

namespace mailroom {

/// A wait that grows with each failure in a row.
struct backoff {
  duration first{10};
  double multiplier = 2;
  duration most{5000};
  double jitter = 0.2; // Each wait is cut by a random part of up to this fraction.

  /// The wait after the given number of failures, counted from 1.
  duration after(int failures) const;
};

} // namespace mailroom
