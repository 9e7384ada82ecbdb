#pragma once

#include "cloud/service.hpp"

namespace mailroom::cloud {

/// Repeats `try_once(left, refused)`, which returns the destinations that the service does not know
/// yet, until none is left. At the deadline it throws with `why_missing(destination)`.
template <class Try, class Why>
std::vector<transports::refusal> publish_until_found(by_destination left, duration pause,
                                                     instant by, Try try_once, Why why_missing) {
  std::vector<transports::refusal> refused;
  while (!left.empty()) {
    left = try_once(left, refused);
    if (!left.empty())
      rest(pause, by, why_missing(left.begin()->first));
  }
  return refused;
}

} // namespace mailroom::cloud
